// Package drain moves the pods off a node, as `kubectl drain` does, and honours their disruption budgets.
//
// This package is for imgforge's own commands, and may change in any release.
package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/kubeclient"
)

// AllPods returns the pods that are bound to a node.
func AllPods(ctx context.Context, api *kubeclient.Client, name string) ([]corev1.Pod, error) {
	data, err := api.Do(ctx, http.MethodGet, "/api/v1/pods?fieldSelector="+url.QueryEscape("spec.nodeName="+name), nil)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	err = json.Unmarshal(data, &list)
	return list.Items, err
}

// OfDaemonSet reports whether a DaemonSet has made a pod.
func OfDaemonSet(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// Pods returns the pods that a drain evicts: all that run on the node but static pods and those of DaemonSets.
func Pods(ctx context.Context, api *kubeclient.Client, name string) ([]corev1.Pod, error) {
	pods, err := AllPods(ctx, api, name)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return static || ended || OfDaemonSet(pod)
	}), err
}

// Unmanaged returns the names of the pods that no controller would make again after an eviction.
func Unmanaged(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		if metav1.GetControllerOf(&pod) == nil {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// IsDown reports whether a node's kubelet has stopped reporting.
func IsDown(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

// cordonMark is the annotation of a node that Drain has cordoned. A node that someone else has cordoned lacks it.
const cordonMark = "imgforge/cordoned"

// IsCordonedByDrain reports whether Drain has cordoned a node, and Uncordon has not been called since.
func IsCordonedByDrain(node corev1.Node) bool {
	_, marked := node.Annotations[cordonMark]
	return marked && node.Spec.Unschedulable
}

// Uncordon lets a node take pods again, unless it was cordoned before its drain.
func Uncordon(ctx context.Context, api *kubeclient.Client, name string) error {
	node, err := api.Node(ctx, name)
	if _, marked := node.Annotations[cordonMark]; err != nil || !marked {
		return err
	}
	return patch(ctx, api, name, `{"metadata":{"annotations":{"`+cordonMark+`":null}},"spec":{"unschedulable":null}}`)
}

func patch(ctx context.Context, api *kubeclient.Client, name, body string) error {
	_, err := api.Do(ctx, http.MethodPatch, "/api/v1/nodes/"+url.PathEscape(name), []byte(body))
	return err
}

// ErrNodeDown ends the drain of a node that is down, as nothing there would stop its pods.
var ErrNodeDown = errors.New("the node is down")

// Drain cordons a node, evicts its pods, and waits until they are gone. It never overrides a disruption budget:
// after the timeout it names the pods that are left, and the node stays cordoned.
func Drain(ctx context.Context, api *kubeclient.Client, name string, timeout time.Duration, progress func(string)) error {
	reported := map[string]bool{}
	var down error
	err := cluster.Await(ctx, timeout, func(ctx context.Context) error {
		node, err := api.Node(ctx, name)
		if err == nil && !node.Spec.Unschedulable {
			err = patch(ctx, api, name, `{"metadata":{"annotations":{"`+cordonMark+`":""}},"spec":{"unschedulable":true}}`)
		}
		if err != nil {
			return err
		}
		if IsDown(node) {
			down = ErrNodeDown
			return nil
		}
		pods, err := Pods(ctx, api, name)
		left := []error{err}
		for _, pod := range pods {
			state := fmt.Sprintf("the pod %s/%s %s", pod.Namespace, pod.Name, evict(ctx, api, pod))
			if !reported[state] {
				reported[state] = true
				progress(state)
			}
			left = append(left, errors.New(state))
		}
		return errors.Join(left...)
	})
	return cmp.Or(err, down)
}

// evict asks for a pod's eviction, and says how the pod stands.
func evict(ctx context.Context, api *kubeclient.Client, pod corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "is stopping"
	}
	// With the UID, a pod that has taken this one's name on another node is safe.
	eviction := fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q},
		"deleteOptions":{"preconditions":{"uid":%q}}}`, pod.Name, pod.UID)
	path := "/api/v1/namespaces/" + url.PathEscape(pod.Namespace) + "/pods/" + url.PathEscape(pod.Name) + "/eviction"
	_, err := api.Do(ctx, http.MethodPost, path, []byte(eviction))
	switch {
	case err == nil, kubeclient.HasStatus(err, http.StatusNotFound):
		return "is stopping"
	case kubeclient.HasStatus(err, http.StatusTooManyRequests):
		return "is held by its disruption budget"
	}
	return fmt.Sprintf("cannot be evicted: %v", err)
}
