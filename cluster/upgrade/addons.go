package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/render"
)

// hasOldObjects reports whether kubeadm's ConfigMap, which changes with the built-in addons, names another version.
func (c *Client) hasOldObjects(ctx context.Context, version string) (bool, error) {
	data, err := c.API.Do(ctx, http.MethodGet, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config", nil)
	if kubeclient.HasStatus(err, http.StatusNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var configMap struct{ Data map[string]string }
	err = json.Unmarshal(data, &configMap)
	return apply.ConfiguredVersion(configMap.Data["ClusterConfiguration"]) != version, err
}

// planAddons decides whether the API objects follow. They do once every node has their images.
func (c *Client) planAddons(ctx context.Context, p *Plan) error {
	if p.masters == nil {
		return nil
	}
	version := p.masters[0].target.Software[render.KubernetesVersion]
	old, err := c.hasOldObjects(ctx, version)
	if err != nil {
		return err
	}
	due := old || slices.ContainsFunc(p.masters, func(m *Node) bool { return m.config.HasOldObjects() })
	held := slices.ContainsFunc(p.masters, func(m *Node) bool { return len(m.config.Held) > 0 })
	if c.All { // an interrupted run may have changed the objects, and not seen their pods
		due = due || held || c.addonsRolledOut(ctx) != nil
	} else if held && !due { // no kubelet's version tells whether the other nodes have the new images
		p.warnf("run `imgforge upgrade` for all nodes", "the changed addons wait, as the other nodes may lack their images")
	}
	var behind []string
	for _, object := range p.registered {
		follows := slices.ContainsFunc(p.Nodes, func(n *Node) bool {
			return n.Name == object.Name && (n.Reboots || n.Unfinished)
		})
		if object.Status.NodeInfo.KubeletVersion != "v"+version && !follows {
			behind = append(behind, object.Name)
		}
	}
	p.Addons = due && behind == nil
	if due && behind != nil {
		p.warnf("upgrade those nodes, boot a pool's machines again, or remove those that are gone; then run `imgforge upgrade`",
			"kube-proxy, CoreDNS and the other addons stay as they are until these have Kubernetes %s: %s",
			version, lists.Names(behind))
	}
	return nil
}

// updateAddons gives each master the manifests of the API objects. The first one changes them in the cluster.
func (c *Client) updateAddons(ctx context.Context, p *Plan) error {
	client := c.within(apply.Objects)
	for _, m := range p.masters {
		c.Progress(m.Name, "updating the API objects")
		plan, err := client.Plan(ctx, m.target, true)
		if err != nil {
			return err
		}
		if len(plan.Objects) == 0 {
			old, err := c.hasOldObjects(ctx, m.target.Software[render.KubernetesVersion])
			if err != nil {
				return err
			} else if old {
				plan.RefreshBuiltIn()
			}
		}
		if err := applyPlan(ctx, client, m, plan); err != nil {
			return err
		}
	}
	c.Progress("addons", "waiting for their new pods")
	return cluster.Await(ctx, c.DrainTimeout, c.addonsRolledOut)
}

// builtInWorkloads are the paths of imgforge's own addons. A cluster need not have each.
var builtInWorkloads = []string{
	"kube-system/daemonsets/kube-proxy", "kube-flannel/daemonsets/kube-flannel-ds", "kube-system/deployments/coredns",
}

func (c *Client) addonsRolledOut(ctx context.Context) error {
	for _, workload := range builtInWorkloads {
		data, err := c.API.Do(ctx, http.MethodGet, "/apis/apps/v1/namespaces/"+workload, nil)
		if kubeclient.HasStatus(err, http.StatusNotFound) {
			continue
		} else if err != nil {
			return err
		}
		// The status has the fields of a DaemonSet, and then those of a Deployment.
		var object struct {
			Metadata struct{ Generation int }
			Status   struct {
				ObservedGeneration                                              int
				DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int
				Replicas, UpdatedReplicas, AvailableReplicas                    int
			}
		}
		if err := json.Unmarshal(data, &object); err != nil {
			return err
		}
		s := object.Status
		all := s.DesiredNumberScheduled + s.Replicas
		done := min(s.UpdatedNumberScheduled+s.UpdatedReplicas, s.NumberAvailable+s.AvailableReplicas)
		if s.ObservedGeneration < object.Metadata.Generation || done < all {
			return fmt.Errorf("%d of the %d pods of %s are new and available", done, all, path.Base(workload))
		}
	}
	return nil
}
