package apply

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodestate"
)

func (p *Plan) refusef(rule, hint, format string, args ...any) {
	f := diag.Errorf(diag.Pos{}, rule, "%s: %s", p.Node, fmt.Sprintf(format, args...)).WithHint("%s", hint)
	f.Node = p.Node
	p.Refusals.Add(f)
}

func (p *Plan) refuse() {
	p.refuseSoftware()
	if len(p.Refusals) > 0 {
		p.Steps = p.upgradeSteps()
	}
	if wait := p.node.one("etcd-wait"); wait != "" {
		p.refusef("node-busy", "apply once it is a member; a master without data can be installed again instead",
			"it has not joined etcd yet: %s", wait)
	}
	if has := p.payload(); p.target.Kubernetes && has != "" && has != p.target.Payload && !p.bootedLive() {
		p.refusef("needs-reinstall", "take the change back, or "+p.reinstall(),
			"the payload changes from %s to %s, which takes a reinstall", has, p.target.Payload)
	}
	pods := diff.Pods(p.after)
	for _, c := range p.Changes {
		switch pod, isPod := pods[c.Name]; {
		case c.Cost == diff.Reinstall:
			p.refusef("needs-reinstall", "take the change back, or "+p.reinstall(),
				"%s %s takes a reinstall: %s", c.Kind, c.Name, c.Note)
		case c.Item().Kind == nodestate.KernelArgument:
			verb := map[string]string{nodestate.Enabled: "append-if-missing",
				nodestate.Disabled: "delete-if-present"}[c.After.Text]
			p.refusef("needs-reboot",
				"run `sudo rpm-ostree kargs --"+verb+"=ARGUMENT` on the node, drain and reboot it, and apply again",
				"the kernel argument %s must be %s first", c.Name, c.After.Text)
		case c.Before.Kind == nodestate.Directory && c.After.Kind != nodestate.Directory:
			p.refusef("file-conflict", "move the folder away on the node", "%s is a folder, and should be a %s", c.Name, c.Kind)
		case isPod && !pod.Valid:
			p.refusef("bad-static-pod", "it must be a Pod with a name and containers", "the kubelet could not run %s", c.Name)
		}
	}
}

// refuseSoftware refuses a node that runs other versions than the project has. It asks the node and not the record,
// so that apply can finish an upgrade once the node has booted the new image.
func (p *Plan) refuseSoftware() {
	const rule, hint = "needs-upgrade", "apply changes no programs: follow the steps above"
	want := p.target.Software
	switch version, has := want[render.KubernetesVersion], strings.TrimPrefix(p.node.one("kubelet"), "Kubernetes v"); {
	case version != "" && has == "":
		p.refusef(rule, hint, "it has no kubelet, and the project has Kubernetes %s", version)
	case version != "" && has != version:
		p.refusef(rule, hint, "it runs Kubernetes %s, and the project has %s", has, version)
	}
	if release, has := want[render.OSRelease], p.node.one("os"); release != "" && has != "" && has != release {
		if p.target.Payload == layers.PayloadImage {
			p.refusef(rule, hint, "it runs the OS release %s, and the lock has %s", has, release)
		} else { // such a node may boot any stock release
			p.Notes = append(p.Notes,
				fmt.Sprintf("the node runs the OS release %s, and the lock has %s; apply does not change that", has, release))
		}
	}
	for _, argument := range want.MissingArguments(p.node.one("cmdline")) {
		p.Notes = append(p.Notes,
			"the node was not booted with the kernel argument "+argument+": set it with `rpm-ostree kargs`, and reboot")
	}
	if missing := p.missingPackages(); len(p.Refusals) == 0 && missing != nil {
		p.refusef(rule, hint, "it lacks packages of the lock: %s", strings.Join(missing, ", "))
	}
}

func (p *Plan) missingPackages() (missing []string) {
	installed := p.node.facts["package"]
	// RPM does not know an extension's packages
	if installed == nil || p.target.Payload != layers.PayloadImage || p.bootedLive() {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(p.target.Software)) {
		if name, ok := strings.CutPrefix(key, render.PackagePrefix); ok {
			version := p.target.Software[key]
			if build := name + " " + version[strings.Index(version, ":")+1:]; !slices.Contains(installed, build) {
				missing = append(missing, build)
			}
		}
	}
	return missing
}

func (p *Plan) reinstall() string {
	if p.target.Master && len(p.target.Masters) > 2 {
		return "drain the node and install it again, and it rejoins etcd by itself"
	} else if p.target.Master {
		return "run `imgforge etcd snapshot`, install the node again, and run `imgforge etcd restore`"
	}
	return "drain the node and install it again"
}

func (p *Plan) upgradeSteps() []string {
	t := p.target
	steps := []string{"imgforge lock, and for payload image or extension: imgforge build --role " + t.Role}
	if t.Payload != layers.PayloadImage || p.bootedLive() {
		return append(steps, p.reinstall()+"; a live system only has to boot again")
	}
	steps = append(steps,
		"imgforge push --role "+t.Role+" REGISTRY/REPOSITORY, which prints the digest",
		"on the node: sudo rpm-ostree rebase ostree-unverified-registry:REGISTRY/REPOSITORY@sha256:DIGEST")
	if !t.Kubernetes {
		return append(steps, "on the node: sudo systemctl reboot", "imgforge apply --node "+p.Node)
	}
	return append(steps,
		"kubectl drain "+p.Node+" --ignore-daemonsets --delete-emptydir-data",
		"on the node: sudo systemctl reboot",
		"imgforge apply --node "+p.Node,
		"kubectl uncordon "+p.Node+", and go on to the next node, masters first")
}
