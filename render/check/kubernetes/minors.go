package kubernetes

import (
	"path"
	"regexp"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render/check/model"
)

// claim says which minor of CRI-O or of the kubelet something brings.
type claim struct {
	program, minor, subject string
	at                      diag.Pos
	offered                 bool // by a repository, from which nothing may be installed
}

const crio = "CRI-O"

var (
	crioSource    = regexp.MustCompile(`(?:^|/)(?:cri-o|crio)\b[^ ]*?[-/.:_]v?(1\.\d\d)\b|^cri-o(?: = (?:\d+:)?)?(1\.\d\d)\b`)
	kubeletSource = regexp.MustCompile(
		`/v(1\.\d\d)\.\d+/(?:bin/linux/\w+/kubelet|kubernetes-(?:node|server))|core:/stable:/v(1\.\d\d)/|^(?:kubelet = (?:\d+:)?|kubernetes)(1\.\d\d)\b`)
)

// claimOf reads a package's requirement or a URL.
func claimOf(text, subject string, at diag.Pos, offered bool) []claim {
	if m := crioSource.FindStringSubmatch(text); m != nil {
		return []claim{{crio, m[1] + m[2], subject, at, offered}}
	}
	if m := kubeletSource.FindStringSubmatch(text); m != nil {
		return []claim{{Kubelet, m[1] + m[2] + m[3], subject, at, offered}}
	}
	return nil
}

func claims(n *model.Node) (all []claim) {
	for _, layer := range n.System.Layers {
		if layer.BuiltIn { // they follow kubernetes.version
			continue
		}
		for _, p := range layer.Packages {
			found := claimOf(p.Value, layer.Name, p.Pos, false)
			if found == nil { // the lock knows what the requirement gave
				name, _, _ := strings.Cut(p.Value, " ")
				for _, locked := range n.System.Packages {
					if locked.Name == name {
						found = claimOf(name+" = "+locked.Version, layer.Name, p.Pos, false)
					}
				}
			}
			all = append(all, found...)
		}
		for _, r := range layer.Repositories {
			all = append(all, claimOf(r.BaseURL, layer.Name, r.Pos, true)...)
		}
		for _, d := range layer.Downloads {
			all = append(all, claimOf(d.URL, d.Path, d.Pos, !isProgram(d.Path))...)
		}
	}
	for _, f := range n.Files {
		if !f.BuiltIn {
			all = append(all, fileClaims(f)...)
		}
	}
	return all
}

func isProgram(name string) bool { return path.Base(name) == "crio" || path.Base(name) == Kubelet }

func fileClaims(f *model.File) (all []claim) {
	if !f.Known && f.Entry.Kind() == ignition.KindFile {
		if source := f.Entry.Ignition().Storage.Files[0].Contents.Source; source != nil {
			return claimOf(*source, f.Path, f.Entry.ContentsPlace().Pos, !isProgram(f.Path))
		}
	}
	if model.Under(f.Real, "/etc/yum.repos.d") {
		for _, s := range model.ParseUnit(f).Settings {
			if s.Key == "baseurl" {
				all = append(all, claimOf(s.Value, f.Path, s.Pos(), true)...)
			}
		}
	}
	return all
}

func checkMinors(n *model.Node) {
	all := claims(n)
	effective := map[string]claim{}
	if usesRuntime(n, layers.CRIO) {
		minor := release{}.name(n.Project.Kubernetes.Version.Value.Minor)
		effective[crio], effective[Kubelet] = claim{program: crio, minor: minor}, claim{program: Kubelet, minor: minor}
	}
	for _, c := range all {
		if old := effective[c.program]; !c.offered || old.offered || old.subject == "" {
			effective[c.program] = c
		}
	}
	runtime, kubelet := effective[crio], effective[Kubelet]
	if runtime.minor == "" || kubelet.minor == "" || runtime.minor == kubelet.minor {
		return
	}
	blamed := runtime
	if blamed.subject == "" {
		blamed = kubelet
	}
	n.Report(Doubt(runtime.offered || kubelet.offered,
		diag.Errorf(blamed.at, "runtime-version",
			"CRI-O %s (cri-o) would serve the kubelet %s, and it supports only the kubelet of its own minor",
			runtime.minor, kubelet.minor).
			WithHint("use one minor for both; in a layer, $kubeminor follows kubernetes.version")), blamed.subject)
}
