package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
)

// Steps returns the plan in words. Nodes that take the same step share a line.
func (p *Plan) Steps() (steps []string) {
	pending := p.pending()
	var bytes int64
	for _, n := range pending {
		bytes += n.Bytes
	}
	if bytes > 0 {
		steps = append(steps, "Send the nodes what they lack of their OS and programs ("+humanize.IBytes(uint64(bytes))+").")
	}
	if p.Snapshot != "" {
		steps = append(steps, "Save a snapshot of etcd to "+p.Snapshot+".")
	}
	steps = append(steps, grouped(pending, (*Node).controlPlaneStep)...)
	steps = append(steps, grouped(pending, func(n *Node) string { return n.rebootStep(p.Rollback) })...)
	if p.Rollback {
		steps = append(steps, "Leave the control plane and the config as they are.")
	}
	if p.Addons {
		steps = append(steps, "Update kube-proxy, CoreDNS and the other API objects.")
	}
	if len(p.masters) < 3 && slices.ContainsFunc(pending, isMaster) {
		steps = append(steps, "With fewer than three masters, the API is away while one restarts.")
	}
	return lists.Map(steps, diag.Printable)
}

// grouped joins the neighbours whose step is the same. A step has NODES where their names go, or is empty.
func grouped(nodes []*Node, step func(*Node) string) (lines []string) {
	var group []string
	for i, n := range nodes {
		group = append(group, n.Name)
		if text := step(n); i+1 == len(nodes) || step(nodes[i+1]) != text {
			if text != "" {
				lines = append(lines, strings.Replace(text, "NODES", lists.Names(group), 1))
			}
			group = nil
		}
	}
	return lines
}

func (v Versions) describe(what string) []string {
	if v.From == v.To || v.From == "" || v.To == "" {
		return nil
	}
	return []string{fmt.Sprintf("%s %s to %s", what, v.From, v.To)}
}

func (n *Node) controlPlaneStep() string {
	if !n.hasNewControlPlane() {
		return ""
	}
	changes := slices.Concat(n.ControlPlane.describe("Kubernetes"), n.etcdVersions().describe("etcd"))
	if changes == nil {
		changes = []string{"other images"}
	}
	return "Replace the control plane of NODES: " + strings.Join(changes, ", ") + "."
}

func (n *Node) rebootStep(rollback bool) string {
	changes := slices.Concat(n.Kubelet.describe("kubelet"), n.OS.describe("OS"))
	switch {
	case !n.Reboots && n.Unfinished:
		return "Check and uncordon NODES, which an interrupted run has left."
	case !n.Reboots:
		return ""
	case rollback:
		day, _, _ := strings.Cut(n.disk.Last, "T")
		changes = slices.Insert(changes, 0, "the upgrade of "+day)
		return "Drain and reboot NODES, to undo " + strings.Join(changes, ", ") + "."
	case n.boot.Live:
		return "Drain NODES, and boot again from the new config, which you must serve: " + strings.Join(changes, ", ") + "."
	case changes == nil:
		changes = []string{"other packages, files or kernel arguments"}
	}
	return "Drain and reboot NODES: " + strings.Join(changes, ", ") + "."
}
