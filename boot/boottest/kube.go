package boottest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/profiles"
)

//go:embed pod.sh
var podScript string

// kubeSubject is what the checks of one node know of the cluster.
type kubeSubject struct {
	settings profiles.Kubernetes
	// noNetwork means that nothing in the project brings a pod network, so no node can become Ready.
	noNetwork bool
	// partial means that some of the cluster's listed nodes are not on.
	partial  bool
	pause    string
	api      *apiClient // the endpoint, as the administrator
	observer *apiClient // the same, as one who needs no role binding
	own      *apiClient // a master's, likewise
	keepsUID func(string) bool
	// pod is the name of the node's test pod, and peerPod that of the next node's, if there is one.
	pod, peerPod, peer string

	nodeName, podUID string // as the checks learn them
}

const (
	pollEvery = time.Second
	noNetwork = skip("`cni: none`, and no addon brings a pod network")
)

func (s *subject) kubeChecks(untilReady bool) (checks []check) {
	if s.node.Role.Master {
		checks = append(checks, check{checkAPI, s.apiReady})
	}
	checks = append(checks, check{checkReady, s.nodeReady})
	if !untilReady {
		checks = append(checks, check{checkPod, s.podRuns},
			check{checkPodToPod, s.podToPod}, check{checkServiceDNS, s.serviceDNS})
	}
	return checks
}

// awaitKubelet spares the guests questions that cannot have an answer yet.
func (s *subject) awaitKubelet(ctx context.Context) error {
	return s.await(ctx, func() bool {
		_, started := s.unit(kubeletUnit)
		_, booted := s.times()[StageMultiUser]
		return started || booted
	})
}

func (s *subject) apiReady(ctx context.Context) (string, error) {
	if err := s.awaitKubelet(ctx); err != nil {
		return "", err
	}
	err := poll(ctx, 3*pollEvery, func() error {
		_, err := s.kube.own.Do(ctx, http.MethodGet, "/readyz", nil)
		// a lone master is Ready before its API's last hooks have run
		if _, serving := errors.AsType[kubeclient.StatusError](err); serving {
			_, _ = s.readReady(ctx, s.kube.own, s.node.Name)
		}
		return err
	})
	if err == nil {
		s.reached(StageAPI)
	}
	return "", err
}

func (s *subject) nodeReady(ctx context.Context) (string, error) {
	k := s.kube
	if err := s.awaitKubelet(ctx); err != nil {
		return "", err
	}
	k.nodeName = s.node.Name
	if k.nodeName == "" { // a pool's machine names itself
		name, err := s.assert(ctx, checkReady, "cat /proc/sys/kernel/hostname", "cannot read the hostname")
		if err != nil {
			return "", err
		}
		k.nodeName = strings.ToLower(name)
	}
	var node corev1.Node
	for _, client := range []*apiClient{k.observer, k.api} {
		err := poll(ctx, pollEvery, func() (err error) {
			node, err = s.readReady(ctx, client, k.nodeName)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	if !k.keepsUID(string(node.UID)) {
		return "", failure(checkReady, CauseAssertion, nil,
			"the cluster lost its state with the power: %s had to register anew", k.nodeName)
	} else if k.noNetwork {
		return "", "the node registered; " + noNetwork
	}
	return k.nodeName + ", " + node.Status.NodeInfo.KubeletVersion, nil
}

// readReady fails unless the node has registered in this boot and, if it can be, is Ready.
func (s *subject) readReady(ctx context.Context, client *apiClient, name string) (corev1.Node, error) {
	node, err := client.Node(ctx, name)
	switch {
	case err != nil:
		return node, err
	case !s.isThisBoot(node.Status.NodeInfo.BootID):
		return node, fmt.Errorf("the API has the status of an earlier boot of %s", name)
	case s.kube.noNetwork:
		return node, nil
	}
	err = whyNotReady(node)
	if err == nil {
		s.reached(StageReady)
	}
	return node, err
}

// objectsExist waits for the word of apply.sh, which otherwise tries for ever. An
// addon may need a while, as when it must run before it admits its own resources.
func (s *subject) objectsExist(ctx context.Context) (string, error) {
	if _, started := s.unit(applyUnit); !started {
		return "", skip(applyUnit + " does not run")
	}
	var verdict []entry
	patient, cancel := context.WithTimeout(ctx, 2*s.patience)
	defer cancel()
	err := s.await(patient, func() bool {
		verdict = s.latest(1, func(e entry) bool {
			return e.concerns(applyUnit) && (e.Message == allExist || isRefusal(string(e.Message)))
		})
		return verdict != nil
	})
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil && s.kube.partial:
		return "", skip("some objects are missing, which may need a node that is not on" + s.lastWords(applyUnit))
	case err != nil:
		return "", failure(checkObjects, CauseAssertion, s.linesOf(applyUnit),
			"not all API objects exist after %s%s", 2*s.patience, s.lastWords(applyUnit))
	case verdict[0].Message != allExist:
		return "", failure(checkObjects, CauseAssertion, s.linesOf(applyUnit),
			"the API refuses an object: %s", verdict[0].Message)
	}
	return "", nil
}

const allExist = "all API objects exist"

var (
	invalid = regexp.MustCompile(` is invalid:|\(BadRequest\)`)
	// A Service that exists is "invalid" too, and what admits an object can change its mind.
	notFinal = regexp.MustCompile(`already allocated|admission webhook|ValidatingAdmissionPolicy`)
)

// isRefusal reports a line of kubectl's that no further try can change.
func isRefusal(line string) bool {
	return invalid.MatchString(line) && !notFinal.MatchString(line)
}

func (s *subject) podRuns(ctx context.Context) (string, error) {
	k := s.kube
	if k.noNetwork {
		return "", noNetwork
	}
	// The namespace's service account may not exist yet.
	err := poll(ctx, 2*pollEvery, func() error {
		err := k.api.CreatePod(ctx, testPod(k.pod, k.nodeName, k.pause))
		if kubeclient.IsConflict(err) { // an answer was lost
			return nil
		}
		return err
	})
	if err != nil {
		return "", err
	}
	pod, err := k.awaitPod(ctx, k.pod)
	if err == nil {
		k.podUID = string(pod.UID)
		s.reached(StagePod)
	}
	return pod.Status.PodIP, err
}

func (k *kubeSubject) awaitPod(ctx context.Context, name string) (pod corev1.Pod, err error) {
	err = poll(ctx, pollEvery, func() (err error) {
		pod, err = k.api.Pod(ctx, corev1.NamespaceDefault, name)
		if err != nil {
			return err
		}
		for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady} {
			if err := whyPodIsNot(pod, kind); err != nil {
				return fmt.Errorf("the pod %s is %w", name, err)
			}
		}
		if pod.Status.PodIP == "" {
			return fmt.Errorf("the pod %s has no address", name)
		}
		return nil
	})
	return pod, err
}

func (k *kubeSubject) inPod(action, target string) string {
	return command("bash", "-c", podScript, "pod", k.podUID, action, target)
}

func (s *subject) podToPod(ctx context.Context) (string, error) {
	k := s.kube
	if k.noNetwork {
		return "", noNetwork
	} else if k.peerPod == "" {
		return "", skip("there is no other node")
	}
	peer, err := k.awaitPod(ctx, k.peerPod)
	if err != nil {
		return "", err
	}
	target := peer.Status.PodIP + " on " + k.peer
	_, err = s.eventually(ctx, checkPodToPod, k.inPod("ping", peer.Status.PodIP), "a pod cannot reach the pod "+target)
	return "reached " + target, err
}

func (s *subject) serviceDNS(ctx context.Context) (string, error) {
	k := s.kube
	if k.noNetwork {
		return "", noNetwork
	} else if k.settings.KubeProxy == "none" && k.settings.CNI != "none" {
		return "", skip("`kubeProxy: none`, and the pod network does not replace it")
	}
	name := "kubernetes.default.svc." + k.settings.Domain
	found, err := s.eventually(ctx, checkServiceDNS, k.inPod("service", name), "a pod cannot reach the Service "+name)
	return "reached " + found, err
}

// removePod leaves the cluster as it was. One that stays behind harms nothing.
func (k *kubeSubject) removePod(ctx context.Context) {
	if k.podUID != "" {
		_ = k.api.DeletePod(ctx, corev1.NamespaceDefault, k.pod)
	}
}
