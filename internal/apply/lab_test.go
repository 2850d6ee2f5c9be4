//go:build linux

package apply_test

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/apply"
	"github.com/imgforge/imgforge/internal/apply/applytest"
	"github.com/imgforge/imgforge/internal/cli"
	"github.com/imgforge/imgforge/internal/nodestate"
	"github.com/imgforge/imgforge/internal/nodetest"
	"github.com/imgforge/imgforge/internal/workspace"
)

const (
	head = `version: 1
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
kubernetes:
  version: 1.34.3
  endpoint: 192.0.2.10
nodes:
  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: m2, role: master, address: 192.0.2.12/24}
  - {name: m3, role: master, address: 192.0.2.13/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`
	butaneHead = "variant: fcos\nversion: 1.5.0\n"
	siteBu     = "profiles/site.bu"
	state      = "/etc/imgforge/transaction/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contains checks that text has each part, or lacks it if it starts with "!".
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part, lacks := strings.CutPrefix(part, "!"); strings.Contains(text, part) == lacks {
			t.Errorf("want %q: %t, in:\n%s", part, !lacks, text)
		}
	}
}

// lab is a project, some of whose nodes run.
type lab struct {
	t     *testing.T
	dir   string
	key   applytest.Key
	nodes map[string]*node
}

type node struct {
	applytest.Root
	*applytest.Server
}

// newLab boots nodes whose roles have the Butane of site.
func newLab(t *testing.T, site string, names ...string) *lab {
	t.Parallel()
	const profile = "version: 1\nbutane: [site.bu]\n"
	l := &lab{t: t, key: applytest.NewKey(t), nodes: map[string]*node{}}
	l.dir = nodetest.Project(t, map[string]string{
		"cluster.yaml": head, "profiles/worker.yaml": profile, "profiles/master.yaml": profile,
		siteBu: butaneHead + "passwd: {users: [{name: root, ssh_authorized_keys: [" + l.key.Public + "]}]}\n" + site,
	})
	rendered := nodetest.Render(t, l.dir)
	for _, name := range names {
		l.boot(name, rendered[name])
	}
	return l
}

func (l *lab) boot(name string, config *nodetest.Node) *node {
	root := applytest.Boot(l.t, config.Tree(l.t), config, "1.34.3")
	authorized := func() string { return root.Read("/var/roothome/.ssh/authorized_keys.d/ignition") }
	l.nodes[name] = &node{root, applytest.Serve(l.t, root.Read(applytest.HostKey), authorized, root.Command)}
	return l.nodes[name]
}

// edit replaces text in a file of the project, or appends if old is empty.
func (l *lab) edit(file, old, new string) {
	l.t.Helper()
	project := applytest.RootAt(l.t, l.dir)
	text := project.Read(file)
	if old == "" {
		project.Write(file, text+new)
		return
	} else if !strings.Contains(text, old) {
		l.t.Fatalf("%s lacks %q", file, old)
	}
	project.Write(file, strings.Replace(text, old, new, 1))
}

func (l *lab) imgforge(status int, args ...string) (stdout, all string) {
	l.t.Helper()
	var out, errs bytes.Buffer
	if got := cli.Run(l.t.Context(), append([]string{"-C", l.dir}, args...), &out, &errs); got != status {
		l.t.Fatalf("%q: exit status %d, want %d\n%s%s", args, got, status, &out, &errs)
	}
	return out.String(), out.String() + errs.String()
}

func (l *lab) applyArgs(args string) []string {
	all := []string{"apply", "--ssh-key", l.key.File, "--settle=0", "--timeout=1m"}
	for name, n := range l.nodes {
		all = append(all, "--address", name+"="+n.Address)
	}
	return append(all, strings.Fields(args)...)
}

func (l *lab) apply(status int, args string) string {
	l.t.Helper()
	_, out := l.imgforge(status, l.applyArgs(args)...)
	return out
}

// applyWatching applies to one node, and calls progress with each line of its log.
func (l *lab) applyWatching(ctx context.Context, name string, timeout time.Duration, progress func(line string)) (apply.Outcome, error) {
	w, err := workspace.Open(l.dir, l.dir+"/out", time.Now())
	must(l.t, err)
	nodes, err := w.Select("", name)
	must(l.t, err)
	targets, err := w.Targets(ctx, nodes, false)
	w.Close()
	must(l.t, err)
	signer, err := ssh.NewSignerFromKey(l.key.Private)
	must(l.t, err)
	targets[0].Address = l.nodes[name].Address
	client := apply.Client{User: "core", Signers: []ssh.Signer{signer}, Timeout: timeout, Poll: 100 * time.Millisecond, Progress: func(_, line string) { progress(line) }}
	plan, err := client.Plan(ctx, targets[0], true)
	must(l.t, err)
	return client.Apply(ctx, plan)
}

// snapshot describes every file and link of the node but the transaction's and the stand-ins'.
func (n *node) snapshot(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, n.Dir)
		if slices.Contains([]string{"/fake", "/run", filepath.Dir(state)}, name) {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		target, _ := os.Readlink(path)
		files[name] = info.Mode().String() + target + n.Read(name)
		return err
	}))
	return files
}

func (n *node) is(t *testing.T, want map[string]string) {
	t.Helper()
	got := n.snapshot(t)
	both := maps.Clone(got)
	maps.Copy(both, want)
	for name := range both {
		if sorted(got[name]) != sorted(want[name]) || got[name] != want[name] && name != nodestate.RecordPath {
			t.Errorf("%s differs: %d bytes, want %d", name, len(got[name]), len(want[name]))
		}
	}
}

func sorted(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

// fresh returns the files of a node that boots what the project renders now.
func (l *lab) fresh(name string) map[string]string {
	config := nodetest.Render(l.t, l.dir)[name]
	return (&node{Root: applytest.Boot(l.t, config.Tree(l.t), config, "1.34.3")}).snapshot(l.t)
}

func (n *node) await(t *testing.T, want string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); n.Read(state) != want+"\n"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the transaction is %q, want %s:\n%s", n.Read(state), want, n.Read("/etc/imgforge/transaction/log"))
		}
	}
}
