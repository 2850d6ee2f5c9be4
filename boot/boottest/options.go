// Package boottest boots a project's nodes in QEMU, from the media that would
// ship and on a private network, and asserts what imgforge promises of them.
//
// All that it adds to a guest is a probe, which arrives as systemd credentials,
// streams the journal and runs commands. Every verdict is made on the host.
//
// This package is for imgforge's own commands, and may change in any release.
package boottest

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

// Boot is where a machine boots from.
type Boot string

// The ways to boot. PXE and ISO install a node that has disks.install.
const (
	Disk Boot = "disk"
	PXE  Boot = "pxe"
	ISO  Boot = "iso"
)

// Options say what to boot, and how.
type Options struct {
	Dir, OutDir string // the project's folder, and that of its results
	LogDir      string // for the logs, and the files of Expose
	Client      *fetch.Client
	Progress    io.Writer // may be nil

	// Roles and Nodes choose the machines. The default is every listed node.
	Roles, Nodes []string
	// These maps take a node's name, or else its role's, or else "".
	Boot            map[string]Boot
	MemoryMiB, CPUs map[string]int

	UEFI        bool
	Accelerator string        // default: whichever works
	Timeout     time.Duration // for each Verify; the default depends on the accelerator
	UntilReady  bool          // leave out pods, programs and the profile's tests
	Internet    bool
}

func (o Options) open() (*render.Workspace, error) {
	return render.Open(o.Dir, o.OutDir, time.Now())
}

func (o Options) timeout() time.Duration {
	if o.Accelerator == "tcg" {
		return cmp.Or(o.Timeout, 30*time.Minute)
	}
	return cmp.Or(o.Timeout, 10*time.Minute)
}

// stepTimeout is how long one small part of a boot may take.
func (o Options) stepTimeout() time.Duration { return max(o.timeout()/5, 2*time.Minute) }

// maxMachines keeps a bare `imgforge test` in a large project from swamping the host.
const maxMachines = 16

// choose returns the machines to boot, the masters first.
func (o Options) choose(w *render.Workspace) ([]machineSpec, error) {
	nodes, err := o.nodes(w)
	if err != nil {
		return nil, err
	}
	if len(nodes) > maxMachines {
		return nil, diag.Errorf(diag.Pos{}, "limit",
			"%d machines are more than the %d that a test boots at once", len(nodes), maxMachines).
			WithHint("choose some with --node or --role").Err()
	}
	boots, problems := perNode(w.Project, nodes, o.Boot, "--boot")
	memory, more := perNode(w.Project, nodes, o.MemoryMiB, "--memory")
	cpus, others := perNode(w.Project, nodes, o.CPUs, "--cpus")
	var machines []machineSpec
	for _, n := range nodes {
		m := machineSpec{name: n.Output(), node: n, boot: cmp.Or(boots[n], Disk), hardware: hardwareOf(n)}
		usualMemory, usualCPUs := 2048, 1
		if n.Role.Master {
			usualMemory, usualCPUs = 3072, 2
		}
		if m.boot != Disk { // A live system keeps the OS and its payload in memory.
			usualMemory += 2048
		}
		m.memoryMiB, m.cpus = cmp.Or(memory[n], usualMemory), cmp.Or(cpus[n], usualCPUs)
		machines = append(machines, m)
	}
	return machines, slices.Concat(problems, more, others).Err()
}

func (o Options) nodes(w *render.Workspace) ([]*profiles.Node, error) {
	var selections [][2]string
	for _, role := range o.Roles {
		selections = append(selections, [2]string{role, ""})
	}
	for _, node := range o.Nodes {
		selections = append(selections, [2]string{"", node})
	}
	if selections == nil {
		for _, role := range w.Project.Roles {
			if len(role.Nodes) > 0 {
				selections = append(selections, [2]string{role.Name, ""})
			}
		}
	}
	chosen := map[*profiles.Node]bool{}
	var nodes []*profiles.Node
	for _, s := range selections {
		selected, err := w.Select(s[0], s[1])
		if err != nil {
			return nil, err
		}
		for _, n := range selected {
			chosen[n] = true
			if n.Role.Kubernetes {
				nodes = slices.Clone(w.Project.Masters) // etcd needs a quorum, and a worker needs the API.
			}
		}
	}
	for _, n := range w.Project.All() {
		if chosen[n] && !n.Role.Master {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

// perNode resolves a setting by node and role, and refuses a name that no chosen machine has.
func perNode[T any](
	p *profiles.Project, nodes []*profiles.Node, setting map[string]T, flag string,
) (values map[*profiles.Node]T, problems diag.List) {
	values = map[*profiles.Node]T{}
	own := map[*profiles.Node]bool{}
	var known []string
	for _, n := range nodes {
		values[n], known = setting[""], append(known, n.Output(), n.Role.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(setting)) {
		role, _ := p.Role(name, diag.Pos{})
		used := name == ""
		for _, n := range nodes {
			if n.Name == name && name != "" {
				values[n], own[n], used = setting[name], true, true
			} else if n.Role == role {
				used = true
				if !own[n] {
					values[n] = setting[name]
				}
			}
		}
		if !used {
			slices.Sort(known)
			problems.Add(diag.Errorf(diag.Pos{}, "unknown-node",
				"%s names %q, which is no node or role of this test", flag, name).
				WithHint("%s", diag.Suggest(name, slices.Compact(slices.Clone(known)))))
		}
	}
	return values, problems
}
