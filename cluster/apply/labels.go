package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/profiles"
)

// A kubelet sets labels and taints only when it registers, and may not change its taints later. So apply carries a change
// of them to the Node itself, after the transaction. It touches only those that the project has changed: one that an
// agent or an administrator has removed, such as the taint that waits for a CNI, must not come back.

// unsentPath lists the labels and taints that a transaction has changed, until the Node has them too.
const unsentPath = "/etc/imgforge/unsent-labels.json"

type unsentLabels struct {
	Version int      `json:"version"`
	Labels  []string `json:"labels"`
	Taints  []string `json:"taints"` // as KEY:EFFECT
}

func parseUnsent(f nodeFile) (u unsentLabels, err error) {
	if f.header == nil {
		return u, nil
	}
	if err := json.Unmarshal([]byte(f.text), &u); err != nil {
		return u, err
	} else if u.Version != 1 {
		return u, fmt.Errorf("it has the version %d", u.Version)
	}
	return u, nil
}

// LabelChange sets or removes a label or a taint of the Node.
type LabelChange struct {
	// Key is KEY:EFFECT for a taint.
	Key     string `json:"key"`
	Value   string `json:"value,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

func (p *Plan) findLabels() {
	changesIn := func(file string, parse func(string) map[string]string, unsent []string) []LabelChange {
		before, after := p.before[file].Text, p.after[file].Text
		if p.node.recorded[file].Digest == p.after[file].Digest { // any difference was made by hand, and is not the project's
			before = after
		}
		return labelChanges(parse(before), parse(after), unsent)
	}
	labels := func(text string) map[string]string { return profiles.WithRoleLabels(diff.Labels(text)) }
	p.Labels = changesIn(diff.LabelsFile, labels, p.node.unsent.Labels)
	p.Taints = changesIn(diff.TaintsFile, diff.Taints, p.node.unsent.Taints)
}

func labelChanges(before, after map[string]string, unsent []string) (changes []LabelChange) {
	keys := slices.Concat(unsent, slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		old, was := before[key]
		value, is := after[key]
		if was != is || old != value || slices.Contains(unsent, key) {
			changes = append(changes, LabelChange{Key: key, Value: value, Removed: !is})
		}
	}
	return changes
}

func (p *Plan) changesLabels() bool { return len(p.Labels)+len(p.Taints) > 0 }

// unsent returns the text for unsentPath.
func (p *Plan) unsent() (string, error) {
	u := unsentLabels{Version: 1}
	for _, label := range p.Labels {
		u.Labels = append(u.Labels, label.Key)
	}
	for _, taint := range p.Taints {
		u.Taints = append(u.Taints, taint.Key)
	}
	data, err := json.Marshal(u)
	return string(data) + "\n", err
}

// describeLabels returns a line for each change.
func (p *Plan) describeLabels() (lines []string) {
	describe := func(kind string, c LabelChange) string {
		if c.Removed {
			return "remove the " + kind + " " + c.Key
		}
		if key, effect, isTaint := strings.Cut(c.Key, ":"); isTaint {
			return "set the taint " + strings.TrimSuffix(key+"="+c.Value, "=") + ":" + effect
		}
		return "set the label " + c.Key + "=" + c.Value
	}
	for _, label := range p.Labels {
		lines = append(lines, describe("label", label))
	}
	for _, taint := range p.Taints {
		lines = append(lines, describe("taint", taint))
	}
	return lines
}

// sendLabels brings the plan's labels and taints to the Node.
func (c *Client) sendLabels(ctx context.Context, p *Plan) error {
	if !p.changesLabels() {
		return nil
	}
	c.Progress(p.Node, "setting labels and taints")
	timeout := c.Timeout
	if c.NoWait {
		timeout = 0
	}
	restarted := false
	err := cluster.Await(ctx, timeout, func(ctx context.Context) error {
		err := c.patchNode(ctx, p)
		if kubeclient.HasStatus(err, http.StatusNotFound) && !restarted {
			// The kubelet would register with what it read at its start, and may just have done so.
			if _, err := c.Request(ctx, p.target, requests, "restart_kubelet"); err != nil {
				return err
			}
			restarted, err = true, c.patchNode(ctx, p)
		}
		if kubeclient.HasStatus(err, http.StatusNotFound) {
			return nil
		}
		return err
	})
	if err == nil {
		_, err = c.Request(ctx, p.target, requests, "remove", unsentPath)
	}
	if err != nil && c.NoWait && ctx.Err() == nil {
		c.Progress(p.Node, "its labels and taints wait for the next apply: "+cluster.Reason(err))
	} else if err != nil {
		return fmt.Errorf("%s is changed, but its labels and taints wait for the next apply: %w", p.Node, err)
	}
	return nil
}

func (c *Client) patchNode(ctx context.Context, p *Plan) error {
	if c.API == nil {
		return errors.New("this command does not use the API")
	}
	node, err := c.API.Node(ctx, p.Node)
	if err != nil {
		return err
	}
	labels := map[string]*string{}
	for _, label := range p.Labels {
		labels[label.Key] = nil
		if !label.Removed {
			labels[label.Key] = &label.Value
		}
	}
	// A patch replaces the whole list of taints. With the version, it fails if someone has changed that list meanwhile.
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": node.ResourceVersion, "labels": labels},
		"spec":     map[string]any{"taints": changedTaints(node.Spec.Taints, p.Taints)},
	})
	if err != nil {
		return err
	}
	_, err = c.API.Do(ctx, http.MethodPatch, "/api/v1/nodes/"+url.PathEscape(p.Node), patch)
	return err
}

func changedTaints(taints []corev1.Taint, changes []LabelChange) []corev1.Taint {
	for _, change := range changes {
		key, effect, _ := strings.Cut(change.Key, ":")
		taint := corev1.Taint{Key: key, Value: change.Value, Effect: corev1.TaintEffect(effect)}
		taints = slices.DeleteFunc(taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
		if !change.Removed {
			taints = append(taints, taint)
		}
	}
	return taints
}
