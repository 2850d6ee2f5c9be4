package kubernetes

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/check/model"
	"github.com/imgforge/imgforge/internal/diag"
)

// swapSource is something that turns swap on at boot.
type swapSource struct {
	what, subject string
	at            diag.Pos
}

func checkSwap(n *model.Node, k *NodeAgent) {
	if f, set := k.Get("fail-swap-on"); set {
		if fails, _ := strconv.ParseBool(f.Text); !fails {
			return
		}
	}
	commands := swapCommands(n, "swapon")
	sources := slices.Concat(zramSwap(n), swapUnits(n), fstabSwap(n))
	if isMasked(n, "swap.target") {
		sources = nil
	}
	sources = append(sources, commands...)
	off := swapCommands(n, "swapoff")
	if len(off) > 0 && (commands == nil || slices.ContainsFunc(off, func(s swapSource) bool { return s.subject == kubeletUnit })) {
		return
	}
	for _, s := range sources {
		n.Report(Doubt(k.partial, diag.Errorf(s.at, "swap", "%s turns swap on, and the kubelet then refuses to start", s.what).
			WithHint("remove the swap, or set `failSwapOn: false` under `kubelet` in the profile")), s.subject)
	}
}

func isMasked(n *model.Node, unit string) bool {
	u := n.Unit(unit)
	return u != nil && u.Masked
}

func zramSwap(n *model.Node) (sources []swapSource) {
	var files []*model.File
	for _, dir := range []string{"/usr/lib", "/etc"} {
		if main := n.File(dir + "/systemd/zram-generator.conf"); main != nil {
			files = []*model.File{main} // only the first in precedence is read
		}
	}
	for _, dir := range []string{"/usr/lib", "/etc"} {
		paths, dropIns := filesUnder(n, dir+"/systemd/zram-generator.conf.d")
		for i, f := range dropIns {
			if path.Ext(paths[i]) == ".conf" {
				files = append(files, f)
			}
		}
	}
	var devices []model.Setting
	settings := map[string]string{}
	for _, f := range files {
		parsed := model.ParseUnit(f)
		devices = append(devices, parsed.Sections...)
		for _, s := range parsed.Settings {
			settings[s.Section+" "+s.Key] = s.Value
		}
	}
	for _, d := range devices {
		value := func(key string) string { return settings[d.Section+" "+key] }
		isSwap := value("fs-type") == "swap" || value("fs-type")+value("mount-point") == ""
		off := value("zram-size") == "0" || isMasked(n, "systemd-zram-setup@"+d.Section+".service") || isMasked(n, "systemd-zram-setup@.service") || isMasked(n, "dev-"+d.Section+".swap")
		if strings.HasPrefix(d.Section, "zram") && isSwap && !off {
			sources = append(sources, swapSource{"the device " + d.Section + " in " + d.File.Path, d.File.Path, d.Pos()})
		}
	}
	return sources
}

func swapUnits(n *model.Node) (sources []swapSource) {
	for _, u := range n.Units() {
		if u.Starts && u.Type() == "swap" {
			sources = append(sources, swapSource{"the unit " + u.Name + " for " + u.Value("Swap", "What"), u.Name, u.Pos})
		}
	}
	return sources
}

func fstabSwap(n *model.Node) (sources []swapSource) {
	f := n.File("/etc/fstab")
	if f == nil {
		return nil
	}
	for number, line := range f.Lines() {
		fields := append(strings.Fields(line), "", "", "", "")
		if fields[2] == "swap" && fields[0][0] != '#' && !slices.Contains(strings.Split(fields[3], ","), "noauto") {
			sources = append(sources, swapSource{fields[0] + " in " + f.Path, f.Path, f.At(number)})
		}
	}
	return sources
}

// swapCommands finds the calls of swapon or swapoff at boot that do more than list.
func swapCommands(n *model.Node, program string) (sources []swapSource) {
	acts := func(w model.Word) bool {
		return w.Unknown || path.IsAbs(w.Text) || strings.Contains(w.Text, "=") && w.Text[0] != '-' || slices.Contains([]string{"-a", "--all", "-av", "-va", "-L", "-U"}, w.Text)
	}
	for _, c := range n.Calls() {
		if strings.HasSuffix(c.Words[0].Text, program) && c.Name() == program && c.Runs() && strings.HasPrefix(c.Key, "ExecStart") && slices.ContainsFunc(c.Words[1:], acts) {
			sources = append(sources, swapSource{program + " in " + c.Caller(), c.Unit.Name, c.Words[0].Pos})
		}
	}
	return sources
}
