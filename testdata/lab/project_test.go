//go:build lab

package lab_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	butaneHead = "variant: fcos\nversion: 1.5.0\n"
	siteBu     = "profiles/site.bu" // a fragment of every role
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contains checks that text has each part, or lacks it if it starts with "!".
func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	unmet := slices.DeleteFunc(parts, func(part string) bool {
		part, lacks := strings.CutPrefix(part, "!")
		return strings.Contains(text, part) != lacks
	})
	if len(unmet) > 0 {
		t.Errorf("want %q in:\n%s", unmet, text)
	}
}

// project is a user's folder.
type project struct {
	t    testing.TB
	site *site
	dir  string
}

// secureDefaults are what a new project gets unasked. The lab's have the first release's authorities, so they have to ask.
const secureDefaults = "  hardened: true\n  podSecurity: baseline\n"

func (p project) harden() { p.edit("cluster.yaml", "  vip: true\n", "  vip: true\n"+secureDefaults) }

func newProject(t testing.TB, nodes ...string) project {
	t.Helper()
	p := projectOfFirstRelease(t, nodes...)
	p.harden()
	return p
}

func projectOfFirstRelease(t testing.TB, nodes ...string) project {
	t.Helper()
	s, err := shared()
	must(t, err)
	p := project{t, s, s.seed()}.copy(t)
	p.write("cluster.yaml", s.clusterYAML(nodes...))
	return p
}

// copy returns the project in another folder, as it is now.
func (p project) copy(t testing.TB) project {
	t.Helper()
	other := project{t, p.site, t.TempDir()}
	must(t, exec.Command("cp", "-a", p.dir+"/.", other.dir).Run())
	return other
}

func (p project) read(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	must(p.t, err)
	return string(text)
}

func (p project) write(name, text string) {
	p.t.Helper()
	path := filepath.Join(p.dir, name)
	must(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.t, os.WriteFile(path, []byte(text), 0o644))
}

func (p project) remove(name string) {
	p.t.Helper()
	must(p.t, os.RemoveAll(filepath.Join(p.dir, name)))
}

// edit replaces the first occurrence of some text in a file.
func (p project) edit(name, old, new string) {
	p.t.Helper()
	text := p.read(name)
	if !strings.Contains(text, old) {
		p.t.Fatalf("%s lacks %q", name, old)
	}
	p.write(name, strings.Replace(text, old, new, 1))
}

// set adds a line to cluster.yaml, in a section or else at the top level.
func (p project) set(section, line string) {
	p.t.Helper()
	if section == "" {
		p.edit("cluster.yaml", "version: 1\n", "version: 1\n"+line+"\n")
	} else {
		p.edit("cluster.yaml", "\n"+section+":\n", "\n"+section+":\n  "+line+"\n")
	}
}
