//go:build rig

package rig_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/boottest"
	"github.com/imgforge/imgforge/cmd/imgforge/cli"
	"github.com/imgforge/imgforge/internal/fetch"
)

// Lines of cluster.yaml that tests share.
const (
	// Emulation pays dearly for mitigations. Projects with the same arguments share a bake.
	baked = "kernelArguments: [mitigations=off, cryptomgr.notests]\n"
	lan   = "network: {gateway: 192.0.2.1, dns: [192.0.2.1]}\n"
	// The last line is left open for more of the node's keys, in block style.
	loneMaster = lan + "nodes:\n  - name: m1\n    role: master\n    mac: 52:54:00:00:00:01\n    address: 192.0.2.11/24\n"
)

// settings are a project's own part of cluster.yaml, and its other files.
type settings struct {
	cluster        string // whole top-level keys
	kubernetes, os string // more keys of those sections, indented by two
	files          map[string]string
}

// project is a user's project, whose upstream is the rig or real Fedora CoreOS.
type project struct {
	dir  string
	site site
}

func newProject(t testing.TB, s settings) project {
	t.Helper()
	site, err := shared()
	must(t, err)
	if _, err := os.Stat(site.seed() + "/pki"); err != nil {
		project{dir: site.seed()}.imgforge(t, "kubeconfig", "--output", filepath.Join(t.TempDir(), "unused"))
	}
	p := project{t.TempDir(), site}
	run(t, "cp", "-a", site.seed()+"/.", p.dir)
	p.configure(t, s)
	return p
}

// configure replaces cluster.yaml, and writes the files.
func (p project) configure(t testing.TB, s settings) {
	t.Helper()
	write(t, p.dir+"/cluster.yaml", "version: 1\n"+s.cluster+p.site.kubernetes+s.kubernetes+p.site.upstream+s.os)
	for name, contents := range s.files {
		write(t, filepath.Join(p.dir, name), contents)
	}
}

// try runs a command, whose messages go to the test's log as they come.
func (p project) try(t testing.TB, args ...string) (stdout string, code int) {
	t.Helper()
	t.Logf("imgforge %s", strings.Join(args, " "))
	var output bytes.Buffer
	code = cli.Run(t.Context(), append([]string{"-C", p.dir}, args...), &output, t.Output())
	return output.String(), code
}

// imgforge runs a command that must succeed.
func (p project) imgforge(t testing.TB, args ...string) string {
	t.Helper()
	stdout, code := p.try(t, args...)
	if code != 0 {
		io.WriteString(t.Output(), stdout)
		t.Fatalf("imgforge %q exited with %d", args, code)
	}
	return stdout
}

// test runs `imgforge test`, and checks that its exit code agrees with its report.
func (p project) test(t testing.TB, args ...string) *boottest.Report {
	t.Helper()
	args = append([]string{"test", "--json", "--logs", t.ArtifactDir()}, args...)
	stdout, code := p.try(t, args...)
	var report boottest.Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || len(report.Nodes) == 0 {
		t.Fatalf("imgforge test exited with %d and no report (%v): %s", code, err, stdout)
	}
	if want := map[bool]int{true: 0, false: 1}[report.Passed]; code != want {
		t.Errorf("imgforge test exited with %d, want %d", code, want)
	}
	return &report
}

// start boots the project's nodes from disks, and leaves them up once they have passed.
func (p project) start(t testing.TB) *boottest.Cluster {
	t.Helper()
	options, err := fetch.FromEnvironment()
	must(t, err)
	client, err := fetch.New(options)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	cluster, err := boottest.Start(t.Context(),
		boottest.Options{Dir: p.dir, OutDir: p.dir + "/out", LogDir: t.ArtifactDir(), Client: client, Progress: t.Output()})
	must(t, err)
	t.Cleanup(cluster.Close)
	report, err := cluster.Verify(t.Context())
	must(t, err)
	if !report.Passed {
		t.Fatalf("the boot failed: %+v", report.Failure)
	}
	return cluster
}
