package boottest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
)

// observer is a user whom an API server admits as soon as it listens. The administrator must wait for a role binding,
// and so would see a node become Ready too late for the timeline.
var observer = render.User{Name: "imgforge-test", Groups: []string{"system:masters"}, Lifetime: 24 * time.Hour}

// apiClients are the test's ways to the Kubernetes API.
type apiClients struct {
	admin, observer *kubeclient.Client            // through the cluster's endpoint
	masters         map[string]*kubeclient.Client // to each master's own server, as the observer
}

func (e env) connectAPI(w *render.Workspace, n network) (apiClients, error) {
	asAdmin, err := clientTLS(w.Kubeconfig(e.ctx, nil))
	if err != nil {
		return apiClients{}, err
	}
	asObserver, err := clientTLS(w.UserKubeconfig(e.ctx, nil, observer))
	if err != nil {
		return apiClients{}, err
	}
	masters, port := map[string]*kubeclient.Client{}, strconv.Itoa(w.Project.Kubernetes.Port)
	for _, master := range w.Project.Masters {
		masters[master.Name] = e.newAPIClient(n, asObserver, net.JoinHostPort(master.Name, port))
	}
	return apiClients{e.newAPIClient(n, asAdmin, n.endpoint...), e.newAPIClient(n, asObserver, n.endpoint...), masters}, nil
}

func clientTLS(kubeconfig string, _ time.Time, err error) (*tls.Config, error) {
	if err != nil {
		return nil, err
	}
	return kube.ClientTLS(kubeconfig)
}

// newAPIClient returns a client that connects to the first of the targets that answers.
func (e env) newAPIClient(n network, config *tls.Config, targets ...string) *kubeclient.Client {
	dial := func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		for _, target := range targets {
			conn, err = n.Dial(ctx, "tcp", target)
			if err == nil {
				break
			}
		}
		return conn, err
	}
	client := kubeclient.New(kube.ServerName, &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DialContext:         dial,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 16, // Connections are kept, as a handshake is slow under emulation.
	}})
	e.onClose(client.Close)
	return client
}

// whyNotReady returns nil if the node is Ready, and otherwise the reason.
func whyNotReady(node corev1.Node) error {
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if i < 0 {
		return errors.New("not Ready")
	}
	if c := node.Status.Conditions[i]; c.Status != corev1.ConditionTrue {
		return fmt.Errorf("not Ready: %s", c.Message)
	}
	return nil
}

// whyPodIsNot returns nil if the pod's condition is true, and otherwise the reason.
func whyPodIsNot(pod corev1.Pod, kind corev1.PodConditionType) error {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		return fmt.Errorf("not %s", kind)
	}
	if c := pod.Status.Conditions[i]; c.Status != corev1.ConditionTrue {
		return fmt.Errorf("not %s: %s", kind, c.Message)
	}
	return nil
}

// testPod returns a pod that the scheduler must place on one node. It meets the restricted Pod Security Standard.
func testPod(name, node, image string) corev1.Pod {
	byName := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField,
		Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	onNode := &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{byName}}},
	}
	restricted := &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		RunAsUser:                new(int64(65535)),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: corev1.NamespaceDefault},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Affinity: &corev1.Affinity{
				NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onNode},
			},
			Containers: []corev1.Container{
				{Name: "pause", Image: image, ImagePullPolicy: corev1.PullIfNotPresent, SecurityContext: restricted},
			},
		},
	}
}
