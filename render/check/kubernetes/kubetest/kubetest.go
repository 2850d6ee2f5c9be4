// Package kubetest writes small projects for the tests of the rules on
// Kubernetes and on certificates, and compares their findings.
//
// This package is for imgforge's own commands, and may change in any release.
package kubetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/checktest"
	"github.com/imgforge/imgforge/render/check/model"
)

// The addresses of a Case's two nodes.
const (
	Master = "203.0.113.11"
	Worker = "203.0.113.21"
)

// Stock as a Case's role checks its fragment alone.
const Stock = "(stock)"

// Case is a project with a master and a worker, and all that the rules must find in it.
type Case struct {
	Name    string
	Role    string   // that gets the fragment. Default: master.
	Cluster string   // more of cluster.yaml
	Files   []string // items of storage.files, from File
	More    string   // more of the fragment
	Project map[string]string
	// Want has "SEVERITY RULE | part of the line at fault | part of the message" for each finding.
	Want []string
}

// File returns an item of storage.files.
func File(path string, mode int, text string) string {
	return fmt.Sprintf("    - path: %s\n      mode: 0%o\n      overwrite: true\n      contents:\n        inline: |\n%s",
		path, mode, indent(text, 10))
}

// Unit returns a `systemd` section with one enabled unit.
func Unit(name, text string) string {
	return "systemd:\n  units:\n    - name: " + name + "\n      enabled: true\n      contents: |\n" +
		indent(text+"\n[Install]\nWantedBy=multi-user.target", 8)
}

// DropIn returns a `systemd` section that adds lines to a service.
func DropIn(unit, lines string) string {
	return "systemd:\n  units:\n    - name: " + unit +
		"\n      dropins:\n        - name: 70-more.conf\n          contents: |\n" + indent("[Service]\n"+lines, 12)
}

// KubeletArgs returns a `systemd` section that gives the kubelet more flags.
func KubeletArgs(args string) string {
	return DropIn("kubelet.service", `Environment="KUBELET_EXTRA_ARGS=`+args+`"`)
}

// Pod returns a manifest with more lines for its container, and for its spec.
func Pod(container, spec string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata:\n  name: probe\nspec:\n  containers:\n" +
		"    - name: probe\n      image: example.org/probe:1\n" + indent(container, 6) + indent(spec, 2)
}

func indent(text string, by int) (out string) {
	for line := range strings.Lines(text) {
		out += strings.Repeat(" ", by) + strings.TrimSuffix(line, "\n") + "\n"
	}
	return out
}

// Check returns the case's findings, and the files that they may point into.
func (c Case) Check(t testing.TB, rules []model.Rule) (diag.List, map[string]string) {
	t.Helper()
	fragment := c.More
	if c.Files != nil {
		fragment = "storage:\n  files:\n" + strings.Join(c.Files, "") + fragment
	}
	files := map[string]string{checktest.Fragment: checktest.Butane(fragment)}
	if c.Role == Stock {
		return checktest.Stock(t, rules, fragment), files
	}
	files["cluster.yaml"] = "version: 1\nnetwork: {gateway: 203.0.113.1, dns: [203.0.113.1]}\nnodes:\n  - {name: m1, role: " +
		"master, address: " + Master + "/24}\n  - {name: w1, role: worker, address: " + Worker + "/24}\n" + c.Cluster + "\n"
	files["profiles/"+cmp.Or(c.Role, "master")+".yaml"] = "version: 1\nbutane: [../" + checktest.Fragment + "]\n"
	for name, text := range c.Project {
		files[name] = text
	}
	return checktest.Project(t, rules, files), files
}

// Run fails unless each case has exactly the findings that it wants, each with a hint.
func Run(t *testing.T, rules []model.Rule, cases []Case) {
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			findings, files := c.Check(t, rules)
			for _, want := range c.Want {
				parts := strings.Split(want, " | ")
				i := slices.IndexFunc(findings, func(f diag.Finding) bool {
					lines := strings.Split(files[f.File], "\n")
					return string(f.Severity)+" "+f.Rule == parts[0] && f.Hint != "" && f.Line >= 1 && f.Line <= len(lines) &&
						strings.Contains(lines[f.Line-1], parts[1]) && strings.Contains(f.Message+"\n"+f.Hint, parts[2])
				})
				if i < 0 {
					t.Errorf("missing: %s", want)
				} else {
					findings = slices.Delete(findings, i, i+1)
				}
			}
			for _, f := range findings {
				t.Errorf("unwanted: %s", f)
			}
		})
	}
}
