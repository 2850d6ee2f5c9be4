//go:build real

package kmod

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/kmod/kmodtest"
)

// root is a folder with one kernel's modules, for the real programs to work on.
type root struct {
	t   *testing.T
	dir string
}

func newRoot(t *testing.T) root {
	r := root{t, t.TempDir()}
	// kmod looks in /lib or in /usr/lib, depending on how it was built.
	if err := os.Symlink(".", r.dir+"/usr"); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r root) path(name string) string { return filepath.Join(r.dir, "lib/modules", release, name) }

func (r root) write(name string, data []byte) {
	if err := os.MkdirAll(filepath.Dir(r.path(name)), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(r.path(name), data, 0o644); err != nil {
		r.t.Fatal(err)
	}
}

func (r root) run(program string, args ...string) []string {
	out, err := exec.Command("/sbin/"+program, args...).Output()
	if err != nil {
		r.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return strings.Split(strings.TrimSpace(strings.ReplaceAll(string(out), r.dir, "")), "\n")
}

func (r root) depmod() { r.run("depmod", "-C", "/dev/null", "-b", r.dir, release) }

func (r root) modprobe(args ...string) []string {
	return r.run("modprobe", append([]string{"-C", "/dev/null", "-d", r.dir, "-S", release}, args...)...)
}

// TestRealDepmodAgrees has depmod index a set of modules. It then has depmod index
// only the first of them, adds the rest with Index, and asks modprobe about both.
func TestRealDepmodAgrees(t *testing.T) {
	const inBase, total = 60, 100
	random := rand.New(rand.NewPCG(1, 2))
	whole, ours := newRoot(t), newRoot(t)
	var added []*Module
	var order []string
	needs, addedFiles := map[string][]string{}, map[string][]byte{}
	for i := range total {
		name := fmt.Sprintf("kernel/m-%d.ko", i)
		m := kmodtest.Module{Release: release, Exports: []string{fmt.Sprint("symbol_", i)},
			Imports: []string{"printk"}, Info: []string{
				fmt.Sprint("alias=fs-", i), fmt.Sprintf("alias=usb:v%dd[0-4]*", i%7),
			}}
		for range min(i, 2) {
			other := random.IntN(i)
			m.Imports, needs[name] = append(m.Imports, fmt.Sprint("symbol_", other)),
				append(needs[name], fmt.Sprintf("kernel/m-%d.ko", other))
		}
		if i%10 == 9 {
			m.Info = append(m.Info, "softdep=pre: m-0",
				fmt.Sprint("alias=devname:node", i), fmt.Sprint("alias=char-major-10-", i))
		}
		whole.write(name, m.Bytes())
		if i < inBase {
			ours.write(name, m.Bytes())
		} else {
			added, addedFiles[name] = append(added, read(t, name, m)), m.Bytes()
		}
		order = slices.Insert(order, random.IntN(i+1), name)
	}
	for _, r := range []root{whole, ours} {
		r.write("modules.order", []byte(strings.Join(order, "\n")+"\n"))
		r.depmod()
	}
	files, err := Index(func(name string) ([]byte, error) { return os.ReadFile(ours.path(name)) }, added)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(files, addedFiles)
	for name, data := range files {
		ours.write(name, data)
	}

	equal := func(what string, got, want []string) {
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", what, got, want)
		}
	}
	sorted := func(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
	equal("all aliases, symbols and soft dependencies",
		sorted(ours.modprobe("--showconfig")), sorted(whole.modprobe("--showconfig")))
	for _, alias := range []string{"usb:v3d2x", "usb:v0d0", "fs-7", "fs_77", "symbol:symbol_9", "symbol:symbol_99"} {
		equal(alias, ours.modprobe("--resolve-alias", alias), whole.modprobe("--resolve-alias", alias))
	}
	devices := func(r root) []string {
		text, _ := os.ReadFile(r.path("modules.devname"))
		return strings.Split(string(text), "\n")[1:]
	}
	equal("modules.devname", devices(ours), devices(whole))
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		steps := ours.modprobe("--show-depends", moduleName(name))
		equal(name, sorted(steps), sorted(whole.modprobe("--show-depends", moduleName(name))))
		loaded := map[string]bool{}
		for _, step := range steps {
			_, file, _ := strings.Cut(strings.TrimSpace(step), release+"/")
			if slices.ContainsFunc(needs[file], func(need string) bool { return !loaded[need] }) {
				t.Errorf("for %s, %s is loaded before what it needs: %q", name, file, steps)
			}
			loaded[file] = true
		}
	}
}
