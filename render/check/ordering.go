package check

import (
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/model"
)

// stockOrder is the order of the OS's own units. In each chain, a unit starts after the one before it.
var stockOrder = []string{
	"local-fs-pre.target var.mount local-fs.target systemd-tmpfiles-setup.service " +
		"sysinit.target basic.target multi-user.target graphical.target",
	"swap.target sysinit.target", "cryptsetup.target sysinit.target",
	"systemd-udevd.service sysinit.target", "systemd-journald.service sysinit.target",
	"systemd-modules-load.service systemd-sysctl.service sysinit.target",
	"systemd-sysusers.service systemd-tmpfiles-setup.service",
	"sysinit.target dbus.socket sockets.target basic.target",
	"paths.target basic.target", "slices.target basic.target", "timers.target",
	"basic.target NetworkManager.service network.target network-online.target",
	"network-pre.target NetworkManager.service NetworkManager-wait-online.service network-online.target",
	"network.target sshd.service multi-user.target", "basic.target chronyd.service multi-user.target",
	"remote-fs-pre.target remote-fs.target systemd-user-sessions.service getty.target multi-user.target",
	"network.target systemd-user-sessions.service",
	"network-online.target docker.service", "network.target containerd.service docker.service", "basic.target time-sync.target",
}

// onDemand are the units of stockOrder that start only if something wants them.
var onDemand = []string{"network-online.target", "NetworkManager-wait-online.service",
	"docker.service", "containerd.service", "graphical.target", "time-sync.target"}

// wait says that a unit starts after another.
type wait struct {
	after string
	at    diag.Pos // zero unless the user wrote it
}

// order is the graph of which unit starts after which, in one boot.
type order struct {
	node    *model.Node
	started map[string]bool
	waits   map[string][]wait
}

// orderingCycles finds units that wait for themselves, counting the dependencies that systemd adds.
func orderingCycles(n *model.Node) {
	if len(ownUnits(n)) == 0 {
		return
	}
	o := newOrder(n)
	reported := map[string]bool{}
	checked := map[string]bool{}
	for _, u := range n.Units() {
		for _, name := range append([]string{u.Name}, model.Texts(u.Names("Unit", "Before"))...) {
			if checked[name] {
				continue
			}
			checked[name] = true
			for _, w := range o.waits[name] {
				if w.at.File == "" || reported[name] && reported[w.after] {
					continue
				}
				if cycle := o.path(w.after, name); cycle != nil {
					for _, member := range cycle {
						reported[member] = true
					}
					n.Report(diag.Errorf(w.at, "unit-cycle",
						"%s waits for itself, so systemd drops one of these from the boot: %s",
						name, strings.Join(append([]string{name}, cycle...), " → ")).
						WithHint("each waits for the next: a target for what it wants, and most units for sysinit.target; "+
							"drop an After= or Before=, or set DefaultDependencies=no"), cycle...)
				}
			}
		}
	}
}

func newOrder(n *model.Node) *order {
	o := &order{n, map[string]bool{}, map[string][]wait{}}
	for _, chain := range stockOrder {
		names := strings.Fields(chain)
		for i, name := range names {
			// The OS's order does not apply to a unit whose file the user replaces.
			o.started[name] = !slices.Contains(onDemand, name)
			if i > 0 && !o.replaced(name) && !o.replaced(names[i-1]) {
				o.add(name, names[i-1], diag.Pos{})
			}
		}
	}
	o.start()
	for _, u := range n.Units() {
		o.addUnit(u)
	}
	for _, want := range n.Wants() {
		o.addWant(want.By, want.Unit)
	}
	for _, u := range n.Units() {
		for _, wanted := range wantedUnits(u) {
			o.addWant(u.Name, wanted)
		}
	}
	return o
}

func (o *order) replaced(name string) bool {
	u := o.node.Unit(name)
	return u != nil && u.File != nil
}

// wantedUnits returns the units that systemd starts along with u.
func wantedUnits(u *model.Unit) (names []string) {
	for _, key := range []string{"Wants", "Requires", "BindsTo", "Upholds"} {
		names = append(names, model.Texts(u.Names("Unit", key))...)
	}
	if isRemote(u) || u.Quadlet {
		names = append(names, "network-online.target")
	}
	return names
}

// start finds the units that systemd starts in the boot's own transaction. A unit that a timer or a socket starts later
// cannot be in a cycle with them.
func (o *order) start() {
	pulls := map[string][]string{"network-online.target": {"NetworkManager-wait-online.service"}}
	var queue []string
	for name, started := range o.started {
		if started {
			queue = append(queue, name)
		}
	}
	pull := func(name string) {
		if u := o.node.Unit(name); !o.started[name] && (u == nil || !u.Masked) {
			o.started[name], queue = true, append(queue, name)
		}
	}
	for _, want := range o.node.Wants() {
		pulls[want.By] = append(pulls[want.By], want.Unit)
	}
	for _, u := range o.node.Units() {
		pulls[u.Name] = append(pulls[u.Name], wantedUnits(u)...)
		if u.Enabled && u.File == nil {
			pull(u.Name)
		}
	}
	for queue = append(queue, "default.target"); len(queue) > 0; queue = queue[1:] {
		for _, name := range pulls[queue[0]] {
			pull(name)
		}
	}
}

var alias = strings.NewReplacer("default.target", "multi-user.target")

func (o *order) add(name, after string, at diag.Pos) {
	name, after = alias.Replace(name), alias.Replace(after)
	if at.BuiltInFile {
		at = diag.Pos{}
	}
	if name != after {
		o.waits[name] = append(o.waits[name], wait{after, at})
	}
}

func hasDefaults(u *model.Unit) bool {
	value := u.Value("Unit", "DefaultDependencies")
	return value == "" || model.IsTrue(value)
}

func isRemote(u *model.Unit) bool {
	return slices.Contains(strings.Split(u.Value("Mount", "Options"), ","), "_netdev") ||
		oneOf(strings.TrimPrefix(u.Value("Mount", "Type"), "fuse."), "nfs", "nfs4", "cifs",
			"smb3", "ceph", "glusterfs", "sshfs", "davfs", "lustre", "ocfs2", "gfs2")
}

func (o *order) addUnit(u *model.Unit) {
	for _, other := range u.Names("Unit", "After") {
		o.add(u.Name, other.Text, other.Pos)
	}
	for _, other := range u.Names("Unit", "Before") {
		o.add(other.Text, u.Name, other.Pos)
	}
	if u.File == nil {
		return
	}
	if name := u.Triggers(); name != "" {
		o.add(name, u.Name, diag.Pos{})
	}
	needed := u.Names("Unit", "RequiresMountsFor")
	if where := u.Value("Mount", "Where"); where != "" {
		needed = append(needed, model.Word{Text: path.Dir(where)})
	}
	for _, name := range needed {
		for dir := path.Clean(name.Text); len(dir) > 1; dir = path.Dir(dir) {
			o.add(u.Name, unit.UnitNamePathEscape(dir)+".mount", name.Pos)
		}
	}
	after, before := defaultOrder(u)
	for name := range strings.FieldsSeq(after) {
		o.add(u.Name, name, diag.Pos{})
	}
	if before != "" {
		o.add(before, u.Name, diag.Pos{})
	}
}

// defaultOrder returns the dependencies that systemd adds by a unit's type: the units that it starts after, and the target
// that it starts before.
func defaultOrder(u *model.Unit) (after, before string) {
	if !hasDefaults(u) {
		return "", ""
	}
	switch kind := u.Type(); kind {
	case "service":
		if u.Quadlet && u.Value("Quadlet", "DefaultDependencies") == "" {
			return "basic.target network-online.target", ""
		}
		return "sysinit.target basic.target", ""
	case "socket", "timer", "path":
		return "sysinit.target", kind + "s.target"
	case "swap":
		return "", "swap.target"
	case "automount":
		return "local-fs-pre.target", "local-fs.target"
	case "mount":
		after, before = "local-fs-pre.target", "local-fs.target"
		if isRemote(u) {
			after, before = "remote-fs-pre.target network.target network-online.target", "remote-fs.target"
		}
		if slices.Contains(strings.Split(u.Value("Mount", "Options"), ","), "nofail") {
			before = ""
		}
	}
	return after, before
}

// addWant has a target wait for a unit that it wants, unless that unit already waits for the target.
func (o *order) addWant(target, name string) {
	target = alias.Replace(target)
	u, own := o.node.Unit(name), o.node.Unit(target)
	if path.Ext(target) != ".target" || u == nil || u.File == nil || !hasDefaults(u) ||
		own != nil && !hasDefaults(own) || oneOf(target, "local-fs.target", "remote-fs.target", "timers.target") {
		return
	}
	if !slices.ContainsFunc(o.waits[name], func(w wait) bool { return w.after == target }) {
		o.add(target, name, diag.Pos{})
	}
}

// path returns the shortest chain of waits from one started unit to another, or nil.
func (o *order) path(from, to string) []string {
	if !o.started[from] || !o.started[to] {
		return nil
	}
	previous := map[string]string{from: ""}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == to {
			var chain []string
			for name := to; name != ""; name = previous[name] {
				chain = append(chain, name)
			}
			slices.Reverse(chain)
			return chain
		}
		for _, w := range o.waits[queue[0]] {
			if _, seen := previous[w.after]; o.started[w.after] && !seen {
				previous[w.after], queue = queue[0], append(queue, w.after)
			}
		}
	}
	return nil
}
