package reboot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/drain"
	"github.com/imgforge/imgforge/cluster/etcd"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/internal/lists"
)

// Check refuses a node whose reboot would lose something.
func (c *Client) Check(ctx context.Context, t *cluster.Target, s State) error {
	refuse := func(hint, format string, args ...any) error {
		finding := diag.Errorf(diag.Pos{}, "reboot-refused", "%s: %s", t.Name, fmt.Sprintf(format, args...)).WithHint("%s", hint)
		finding.Node = t.Name
		return finding.Err()
	}
	onDisk := strings.Contains(s.EtcdFileSystem, " /dev/") && !strings.Contains(s.EtcdFileSystem, " /dev/loop")
	if t.Master && s.Live && !onDisk {
		return refuse("take a snapshot, and boot it again yourself", "it is a live system that has etcd's data in memory")
	}
	if !t.Kubernetes || c.Force {
		return nil
	}
	pods, err := drain.Pods(ctx, c.API, t.Name)
	if lost := drain.Unmanaged(pods); lost != nil {
		return refuse("delete them first, or pass --force",
			"a drain would end pods that no controller makes again: %s", strings.Join(lost, ", "))
	}
	return err
}

// IsUnfinished reports whether a node is still cordoned from a reboot that was interrupted.
func (c *Client) IsUnfinished(ctx context.Context, t *cluster.Target) (bool, error) {
	if !t.Kubernetes {
		return false, nil
	}
	var node corev1.Node
	err := cluster.Await(ctx, c.Timeout, func(ctx context.Context) (err error) {
		node, err = c.API.Node(ctx, t.Name)
		if kubeclient.HasStatus(err, http.StatusNotFound) {
			return nil
		}
		return err
	})
	return drain.IsCordonedByDrain(node), err
}

// Leave drains a node. If that fails, the node takes pods again.
func (c *Client) Leave(ctx context.Context, t *cluster.Target) error {
	if !t.Kubernetes {
		return nil
	}
	err := cluster.Await(ctx, c.Timeout, func(ctx context.Context) error { return c.noteDaemons(ctx, t) })
	if err != nil {
		return err
	}
	c.Progress(t.Name, "draining")
	err = drain.Drain(ctx, c.API, t.Name, c.DrainTimeout, func(line string) { c.Progress(t.Name, line) })
	if errors.Is(err, drain.ErrNodeDown) { // its kubelet does not report, which the reboot may mend
		err = nil
	}
	if err == nil { // after the drain, which may be long
		err = c.AwaitOthers(ctx, t)
	}
	if err != nil {
		return errors.Join(err, c.Uncordon(ctx, t))
	}
	return nil
}

// daemonsMark is the annotation that names the DaemonSets whose pods were ready on a node before its last drain.
const daemonsMark = "imgforge/ready-daemonsets"

// noteDaemons stores in the Node what AwaitHealth is to wait for, so that a run that goes on after an interruption knows it.
func (c *Client) noteDaemons(ctx context.Context, t *cluster.Target) error {
	node, err := c.API.Node(ctx, t.Name)
	if err != nil || drain.IsCordonedByDrain(node) {
		return err
	}
	daemons, err := c.readyDaemons(ctx, t)
	if err != nil {
		return err
	}
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, daemonsMark, strings.Join(daemons, " "))
	_, err = c.API.Do(ctx, http.MethodPatch, "/api/v1/nodes/"+t.Name, []byte(patch))
	return err
}

// Uncordon lets a node take pods again, also after an interrupt.
func (c *Client) Uncordon(ctx context.Context, t *cluster.Target) error {
	if !t.Kubernetes {
		return nil
	}
	return cluster.Await(context.WithoutCancel(ctx), 30*time.Second, func(ctx context.Context) error {
		return drain.Uncordon(ctx, c.API, t.Name)
	})
}

// AwaitOthers waits until the cluster can spare a master: every other member of etcd is healthy, and every other API server
// is ready. For another node it does nothing.
func (c *Client) AwaitOthers(ctx context.Context, t *cluster.Target) error {
	if !t.Master {
		return nil
	}
	return cluster.Await(ctx, c.Timeout, func(ctx context.Context) error { return c.othersServe(ctx, t) })
}

func (c *Client) othersServe(ctx context.Context, t *cluster.Target) error {
	others := lists.Filter(c.Masters, func(m *cluster.Target) bool { return m.Name != t.Name })
	status, err := etcd.Inspect(ctx, c.Login, others)
	if err != nil {
		return err
	} else if faults := status.Faults(); faults != "" {
		return fmt.Errorf("etcd cannot spare it: %s", faults)
	}
	for _, m := range status.Members {
		if m.Name != t.Name && (!m.Healthy || m.Learner) {
			return fmt.Errorf("etcd cannot spare it: the member %s is not healthy", m.Name)
		}
	}
	for _, other := range others {
		if err := c.APIServerReady(ctx, other); err != nil {
			return err
		}
	}
	return nil
}

// readyDaemons returns the DaemonSets whose pods on a node are ready.
func (c *Client) readyDaemons(ctx context.Context, t *cluster.Target) (names []string, err error) {
	pods, err := drain.AllPods(ctx, c.API, t.Name)
	isReady := func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	}
	for _, pod := range pods {
		if drain.OfDaemonSet(pod) && slices.ContainsFunc(pod.Status.Conditions, isReady) {
			names = append(names, pod.Namespace+"/"+pod.OwnerReferences[0].Name)
		}
	}
	return names, err
}

// Return waits until a node is healthy, and lets it take pods again.
func (c *Client) Return(ctx context.Context, t *cluster.Target) error {
	if err := c.AwaitHealth(ctx, t); err != nil {
		return err
	}
	return c.Uncordon(ctx, t)
}

// AwaitHealth waits until a node's kubelet has reported Ready since the boot, the DaemonSets' pods that were ready
// before its drain are so again, and a master's etcd and API server serve.
func (c *Client) AwaitHealth(ctx context.Context, t *cluster.Target) error {
	if !t.Kubernetes {
		return nil
	}
	c.Progress(t.Name, "waiting until it is healthy")
	return cluster.Await(ctx, c.Timeout, func(ctx context.Context) error {
		boot, err := Read(ctx, c.Login, t)
		if err != nil {
			return err
		}
		if t.Master { // an API server is ready only if its own member of etcd is
			if err := c.APIServerReady(ctx, t); err != nil {
				return err
			}
		}
		node, err := c.API.Node(ctx, t.Name)
		if err != nil {
			return err
		} else if node.Status.NodeInfo.BootID != boot.BootID {
			return errors.New("its kubelet has not reported since the boot")
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
				return fmt.Errorf("it is not Ready: %s", diag.Printable(condition.Message))
			}
		}
		ready, err := c.readyDaemons(ctx, t)
		daemons := strings.Fields(node.Annotations[daemonsMark])
		if missing, found := lists.Find(daemons, func(name string) bool { return !slices.Contains(ready, name) }); found {
			return errors.Join(err, fmt.Errorf("its pod of the DaemonSet %s is not ready", missing))
		}
		return err
	})
}
