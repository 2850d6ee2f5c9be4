package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/progress"
)

// Most programs read the cluster's CA once, and some their token too. So the pods that have mounted them are replaced, as
// `kubectl rollout restart` does it.

const unended = "status.phase!=Succeeded,status.phase!=Failed"

// workload is what matters here of a Deployment, a DaemonSet, a StatefulSet or a ReplicaSet.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas       int
		Paused         bool
		UpdateStrategy struct {
			Type          string
			RollingUpdate struct{ Partition int }
		}
	}
	Status struct {
		ObservedGeneration                                         int64
		AvailableReplicas, NumberAvailable, DesiredNumberScheduled int
	}

	resource string      // such as "deployments"
	stale    []types.UID // its pods that are to go
}

func (w workload) title() string {
	return strings.TrimSuffix(w.resource, "s") + " " + w.Namespace + "/" + w.Name
}

func (w workload) path() string {
	return "/apis/apps/v1/namespaces/" + w.Namespace + "/" + w.resource + "/" + w.Name
}

// rolls reports whether a change of the workload's template replaces all its pods. Where it does not, the user has chosen to
// restart them by hand.
func (w workload) rolls() bool {
	strategy := w.Spec.UpdateStrategy
	return w.resource != "replicasets" && !w.Spec.Paused && strategy.Type != "OnDelete" && strategy.RollingUpdate.Partition == 0
}

func (w workload) isAvailable() bool {
	return w.Status.AvailableReplicas >= w.Spec.Replicas && w.Status.NumberAvailable >= w.Status.DesiredNumberScheduled
}

// stalePods are the pods that may depend on the old key.
type stalePods struct {
	workloads []workload
	others    []string // as NAMESPACE/NAME, those that no rollout replaces
}

// usesAPI reports whether a pod has the cluster's CA or a token, in a volume or from one of the Secrets that hold tokens.
// Static pods have neither.
func usesAPI(pod corev1.Pod, tokens []corev1.Secret) bool {
	isToken := func(name string) bool {
		return slices.ContainsFunc(tokens, func(s corev1.Secret) bool { return s.Namespace == pod.Namespace && s.Name == name })
	}
	inProjection := func(s corev1.VolumeProjection) bool {
		return s.ServiceAccountToken != nil || s.ConfigMap != nil && s.ConfigMap.Name == rootCAName ||
			s.Secret != nil && isToken(s.Secret.Name)
	}
	inVolume := func(v corev1.Volume) bool {
		return v.ConfigMap != nil && v.ConfigMap.Name == rootCAName || v.Secret != nil && isToken(v.Secret.SecretName) ||
			v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, inProjection)
	}
	inVariable := func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil && isToken(v.ValueFrom.SecretKeyRef.Name)
	}
	inVariables := func(s corev1.EnvFromSource) bool { return s.SecretRef != nil && isToken(s.SecretRef.Name) }
	return slices.ContainsFunc(pod.Spec.Volumes, inVolume) ||
		slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Env, inVariable) || slices.ContainsFunc(c.EnvFrom, inVariables)
		})
}

// mayRun reports whether a pod's containers may be running. A pod whose node is down stays long after its time to stop.
func mayRun(pod corev1.Pod) bool {
	return pod.Spec.NodeName != "" && (pod.DeletionTimestamp == nil || time.Since(pod.DeletionTimestamp.Time) < time.Minute)
}

// aggregatedServers returns a test for the pods behind the Services that serve aggregated APIs.
func (p *Plan) aggregatedServers(ctx context.Context) (func(corev1.Pod) bool, error) {
	type apiService struct {
		Spec struct {
			Service *struct{ Namespace, Name string }
		}
	}
	apis, err := list[apiService](ctx, p.api, "/apis/apiregistration.k8s.io/v1/apiservices", "")
	var services []corev1.Service
	for _, api := range apis {
		if ref := api.Spec.Service; ref != nil {
			path := "/api/v1/namespaces/" + ref.Namespace + "/services"
			found, err := list[corev1.Service](ctx, p.api, path, "metadata.name="+ref.Name)
			if err != nil {
				return nil, err
			}
			services = append(services, found...)
		}
	}
	return func(pod corev1.Pod) bool {
		return slices.ContainsFunc(services, func(s corev1.Service) bool {
			return s.Namespace == pod.Namespace && len(s.Spec.Selector) > 0 &&
				labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pod.Labels))
		})
	}, err
}

// dependents returns a test for the pods that read the rotation's subject.
func (p *Plan) dependents(ctx context.Context) (func(corev1.Pod) bool, error) {
	if p.Subject == frontProxyCA {
		return p.aggregatedServers(ctx)
	}
	tokens, err := p.tokenSecrets(ctx)
	return func(pod corev1.Pod) bool { return usesAPI(pod, tokens) }, err
}

func (p *Plan) findStalePods(ctx context.Context) (found stalePods, err error) {
	depends, err := p.dependents(ctx)
	if err != nil {
		return found, err
	}
	pods, err := list[corev1.Pod](ctx, p.api, "/api/v1/pods", unended)
	if err != nil {
		return found, err
	}
	owners, err := listWorkloads(ctx, p.api)
	if err != nil {
		return found, err
	}
	return groupByWorkload(lists.Filter(pods, func(pod corev1.Pod) bool {
		return depends(pod) && mayRun(pod) && p.predates(pod.CreationTimestamp.Time)
	}), owners), nil
}

func listWorkloads(ctx context.Context, api *kubeclient.Client) (map[types.UID]workload, error) {
	all := map[types.UID]workload{}
	for _, resource := range []string{"replicasets", "deployments", "daemonsets", "statefulsets"} {
		items, err := list[workload](ctx, api, "/apis/apps/v1/"+resource, "")
		if err != nil {
			return nil, err
		}
		for _, w := range items {
			w.resource = resource
			all[w.UID] = w
		}
	}
	return all, nil
}

func groupByWorkload(pods []corev1.Pod, owners map[types.UID]workload) (found stalePods) {
	ownerOf := func(object metav1.Object) (w workload, known bool) {
		if ref := metav1.GetControllerOf(object); ref != nil {
			w, known = owners[ref.UID]
		}
		return w, known
	}
	index := map[types.UID]int{}
	for _, pod := range pods {
		w, known := ownerOf(&pod)
		if known && w.resource == "replicasets" {
			w, known = ownerOf(&w)
		}
		if !known || !w.rolls() {
			if pod.DeletionTimestamp == nil {
				found.others = append(found.others, pod.Namespace+"/"+pod.Name)
			}
			continue
		}
		if _, seen := index[w.UID]; !seen {
			index[w.UID], found.workloads = len(found.workloads), append(found.workloads, w)
		}
		group := &found.workloads[index[w.UID]]
		group.stale = append(group.stale, pod.UID)
	}
	return found
}

func (p *Plan) restartPods(ctx context.Context) error {
	if err := p.noteApplied(ctx); err != nil {
		return err
	}
	pods, err := p.findStalePods(ctx)
	if err != nil {
		return err
	}
	return rollout.InOrder(pods.workloads, func(workload) bool { return false }, p.o.Parallel, func(w workload) error {
		p.o.Say("restarting the " + w.title())
		defer progress.Start(ctx, "restarting the "+w.title(), 0).Done()
		err := p.restart(ctx, w)
		if err == nil || ctx.Err() != nil {
			return err
		} else if p.o.Force { // checkPods warns of the pods that are left
			p.o.Say(fmt.Sprintf("going on without the %s: %v", w.title(), err))
			return nil
		}
		return refusef("mend it, or allow it more time with --timeout; --force goes on all the same",
			"the %s has not restarted: %v", w.title(), err)
	})
}

// restart waits until a workload's stale pods are gone, and it is available again if it was before. The timeout starts anew
// whenever a pod has gone.
func (p *Plan) restart(ctx context.Context, w workload) error {
	// The value is the same in every run, so a rollout that is under way does not start over.
	mark := fields{"kubectl.kubernetes.io/restartedAt": p.rotation.Applied.Format(time.RFC3339)}
	template := fields{"metadata": fields{"annotations": mark}}
	if err := p.patch(ctx, w.path(), fields{"spec": fields{"template": template}}); err != nil {
		return err
	}
	for left := len(w.stale); left > 0; {
		err := cluster.Await(ctx, p.o.Client.Timeout, func(ctx context.Context) error {
			pods, err := list[corev1.Pod](ctx, p.api, "/api/v1/namespaces/"+w.Namespace+"/pods", unended)
			pods = lists.Filter(pods, func(pod corev1.Pod) bool { return mayRun(pod) && slices.Contains(w.stale, pod.UID) })
			if err != nil {
				return err
			} else if len(pods) == left {
				return fmt.Errorf("its pod %s still runs", pods[0].Name)
			}
			left = len(pods)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return cluster.Await(ctx, p.o.Client.Timeout, func(ctx context.Context) error {
		now, err := list[workload](ctx, p.api, strings.TrimSuffix(w.path(), "/"+w.Name), "metadata.name="+w.Name)
		if len(now) > 0 && w.isAvailable() && (now[0].Status.ObservedGeneration < now[0].Generation || !now[0].isAvailable()) {
			return errors.New("its new pods are not available")
		}
		return err
	})
}

// checkPods refuses to go on while a pod from before is left.
func (p *Plan) checkPods(ctx context.Context) error {
	pods, err := p.findStalePods(ctx)
	left := append(lists.Map(pods.workloads, func(w workload) string { return "those of the " + w.title() }), pods.others...)
	if err != nil || len(left) == 0 {
		return err
	}
	return p.refuseUnlessForced("replace them or let them end, and run the command again",
		"these pods are from before the phase %s, and may depend on the old key: %s", p.rotation.Phase, some(left))
}
