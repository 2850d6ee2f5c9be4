package ignition_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

const embedded = 1 << 20

// perNodeFragments each embed one large file, beside a value that differs from node to node.
var perNodeFragments = map[string]string{
	"another file": `storage: {files: [{path: /etc/big, contents: {local: tree/big}},
  {path: /etc/name, contents: {inline: "${{ node.name }}"}}]}`,
	"unit": `storage: {trees: [{local: tree, path: /etc}]}
systemd: {units: [{name: a.target, contents: "[Unit]\nDescription=${{ node.name }}"}]}`,
	"path":   `storage: {trees: [{local: tree, path: "/etc/${{ node.name }}"}]}`,
	"append": `storage: {files: [{path: /etc/big, contents: {local: tree/big}, append: [{inline: "${{ node.name }}"}]}]}`,
}

func perNodeProject(t testing.TB, fragment string, workers int) string {
	cluster := "version: 1\nbutane: [a.bu]\nnetwork: {gateway: 10.1.9.9, dns: [10.1.9.9]}\n" +
		"nodes:\n  - {name: m1, role: master, address: 10.1.0.1/16}\n"
	for i := range workers {
		cluster += fmt.Sprintf("  - {name: w%d, role: worker}\n", i)
	}
	big := strings.Repeat("0123456789abcde\n", embedded/16)
	return nodetest.Project(t, map[string]string{"cluster.yaml": cluster, "a.bu": header + fragment, "tree/big": big})
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the JSON encoder pools its buffer, which outlives one collection
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// heldByRender returns the memory that a project holds once all its nodes are rendered and encoded.
func heldByRender(t testing.TB, dir string) int {
	before := liveBytes()
	w, err := render.Open(dir, filepath.Join(dir, "out"), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	result, err := w.Render(t.Context(), w.Project.Nodes, render.Inputs{})
	if err != nil {
		t.Fatal(err)
	}
	var buffer []byte
	for _, r := range result.Nodes {
		buffer = r.AppendButane(r.Config.AppendIgnition(buffer[:0]))
	}
	held := liveBytes() - before
	runtime.KeepAlive(result)
	return held
}

func TestAPerNodeValueDoesNotCopyWhatIsEmbedded(t *testing.T) {
	const few, more = 2, 5
	for name, fragment := range perNodeFragments {
		t.Run(name, func(t *testing.T) {
			base := heldByRender(t, perNodeProject(t, fragment, few))
			if each := (heldByRender(t, perNodeProject(t, fragment, few+more)) - base) / more; each > embedded/2 {
				t.Errorf("each further node holds %d bytes", each)
			}
		})
	}
}

func TestNodesGetTheirOwnValuesBesideSharedFiles(t *testing.T) {
	nodes := nodetest.Render(t, nodetest.Project(t, map[string]string{
		"cluster.yaml": "version: 1\nbutane: [a.bu]\n" +
			"nodes: [{name: m1, role: master, address: 192.0.2.1/24}, {name: w1, role: worker}]\n",
		"a.bu": header + `storage:
  trees: [{local: tree, path: /etc}]
  files:
    - {path: "/etc/${{ node.name }}", mode: 0600}
    - {path: /etc/own, contents: {local: "tree/${{ node.name }}"}}
    - {path: /etc/long, contents: {inline: "` + strings.Repeat("x", 100) + `${{ node.name }}"}}`,
		"tree/m1": "for m1", "tree/w1": "for w1",
	}))
	for name, other := range map[string]string{"m1": "w1", "w1": "m1"} {
		for path, want := range map[string]nodetest.File{
			"/etc/" + name:  {Mode: 0o600, Text: "for " + name},
			"/etc/" + other: {Mode: 0o644, Text: "for " + other},
			"/etc/own":      {Mode: 0o644, Text: "for " + name},
			"/etc/long":     {Mode: 0o644, Text: strings.Repeat("x", 100) + name},
		} {
			if got := nodes[name].Files[path]; got != want {
				t.Errorf("%s has %+v at %s, want %+v", name, got, path, want)
			}
		}
	}
}

// oversizedTree is a fragment whose tree is 75 MiB, in files that take no room on disk.
func oversizedTree(t testing.TB) string {
	files := map[string]string{"a.bu": header + "storage: {trees: [{local: tree}]}"}
	for i := range 5 {
		files[fmt.Sprint("tree/", i)] = ""
	}
	dir := nodetest.Project(t, files)
	for i := range 5 {
		if err := os.Truncate(filepath.Join(dir, fmt.Sprint("tree/", i)), 15<<20); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAnOversizedTreeIsRefusedUnread(t *testing.T) {
	dir := oversizedTree(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, problems := load(t, dir, nil, "a.bu")
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<20 || len(problems) != 1 || problems[0].Rule != "limit" {
		t.Errorf("allocated %d bytes, and says %v", spent, problems)
	}
}

func BenchmarkRefuseOversizedTree(b *testing.B) {
	dir := oversizedTree(b)
	b.ReportAllocs()
	for b.Loop() {
		load(b, dir, nil, "a.bu")
	}
}

// BenchmarkPerNodeValue renders 50 nodes whose fragment embeds 1 MiB.
func BenchmarkPerNodeValue(b *testing.B) {
	for name, fragment := range perNodeFragments {
		b.Run(name, func(b *testing.B) {
			dir := perNodeProject(b, fragment, 49)
			var held int
			for b.Loop() {
				held = heldByRender(b, dir)
			}
			b.ReportMetric(float64(held)/1e6, "MB-held")
		})
	}
}
