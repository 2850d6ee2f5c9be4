package export

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// configs returns a tree with a config for each name.
func configs(text string, names ...string) Tree {
	tree := Tree{}
	for _, name := range names {
		tree.addSecret("www/ignition/"+name+".ign", []byte(text))
	}
	return tree
}

// listing returns every file and empty folder under dir.
func listing(t *testing.T, dir string) string {
	t.Helper()
	var names []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if inside, _ := os.ReadDir(filepath.Join(dir, name)); len(inside) == 0 {
			names = append(names, name)
		}
		return err
	}))
	return strings.Join(names, " ")
}

func TestAnExportWorksInsideItsFolder(t *testing.T) {
	parent := t.TempDir()
	dir := parent + "/site"
	must(t, os.MkdirAll(dir+"/empty", 0o750))
	must(t, os.MkdirAll(parent+"/.imgforge-tmp-1/old/www/ignition", 0o700))
	before, err := os.Stat(dir)
	must(t, err)
	first := configs("old", "m1", "m2")
	first.add("groups/deep/a", nil)
	must(t, first.Write(t.Context(), dir, Origin{}))
	must(t, os.Chmod(dir+"/www/ignition", 0o710))
	must(t, configs("new", "m1").Write(t.Context(), dir, Origin{}))

	if got, want := listing(t, parent),
		"site/.gitignore site/.imgforge-export.json site/empty site/www/ignition/m1.ign"; got != want {
		t.Errorf("got %s", got)
	}
	after, err := os.Stat(dir)
	must(t, err)
	inner, err := os.Stat(dir + "/www/ignition")
	must(t, err)
	if !os.SameFile(before, after) || after.Mode() != before.Mode() || inner.Mode().Perm() != 0o710 {
		t.Errorf("the folders were replaced, or have the modes %v and %v", after.Mode(), inner.Mode())
	}
}

// The killed export is this program again. It waits at an asset that is a pipe.
func TestAKilledExportLeavesTheOldOneAndIsFinishedByTheNext(t *testing.T) {
	const variable = "IMGFORGE_TEST_EXPORT"
	if parent := os.Getenv(variable); parent != "" {
		tree := configs("killed", strings.Fields("m1 a b c d e f g h i j k l m n o p")...)
		tree["www/assets/pipe"] = File{Asset: netboot.Asset{Path: parent + "/pipe"}}
		t.Fatal(tree.Write(t.Context(), parent+"/site", Origin{Masters: []string{"m1", "m2"}}))
	}
	parent := t.TempDir()
	dir := parent + "/site"
	must(t, configs("old", "m1").Write(t.Context(), dir, Origin{Masters: []string{"m1"}}))
	must(t, remember(t.Context(), parent+"/project", dir, "static"))
	must(t, syscall.Mkfifo(parent+"/pipe", 0o600))
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+parent)
	must(t, cmd.Start())
	for staged := []string(nil); len(staged) == 0; time.Sleep(10 * time.Millisecond) {
		staged, _ = filepath.Glob(dir + "/www/assets/.imgforge-tmp-*/pipe")
	}
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()

	if text, err := os.ReadFile(dir + "/www/ignition/m1.ign"); string(text) != "old" {
		t.Errorf("the config is %q, %v", text, err)
	}
	if got := fmt.Sprint(Stale(parent+"/project", parent+"/out", []string{"m1"})); !strings.Contains(got, "not finished") {
		t.Errorf("the notices are %s", got)
	}
	must(t, configs("new", "m2").Write(t.Context(), dir, Origin{Masters: []string{"m2"}}))
	want := "pipe project/state/.gitignore project/state/exports.json site/.gitignore " +
		"site/.imgforge-export.json site/www/assets site/www/ignition/m2.ign"
	if got := listing(t, parent); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnExportOfVersion1IsStaleAndIsReplaced(t *testing.T) {
	project := t.TempDir()
	dir := DefaultDir(project+"/out", "matchbox")
	must(t, os.MkdirAll(dir+"/ignition", 0o755))
	must(t, os.WriteFile(dir+"/ignition/m1.ign", nil, 0o600))
	must(t, os.WriteFile(dir+"/"+markerName, []byte(`{"version":1,"files":["ignition/m1.ign"]}`), 0o600))
	if got := fmt.Sprint(Stale(project, project+"/out", []string{"m1"})); !strings.Contains(got,
		dir+" is stale: an earlier imgforge") {
		t.Errorf("the notices are %s", got)
	}
	must(t, configs("new", "m1").Write(t.Context(), dir, Origin{Masters: []string{"m1"}}))
	if got := Stale(project, project+"/out", []string{"m1"}); got != nil || strings.Contains(listing(t, dir), " ignition") {
		t.Errorf("the notices are %s, and the files %s", got, listing(t, dir))
	}
}

func TestASecretKernelArgumentIsForTheOwnerAlone(t *testing.T) {
	site := testSite("3.4.0")
	site.Machines[0].Boot.Arguments = []string{"rd.iscsi.password=hunter2"}
	none := func(*netboot.Machine) bool { return false }
	static, err := Static(site, none, "/srv")
	must(t, err)
	matchbox, err := Matchbox(site, none)
	must(t, err)
	var holders []string
	for _, tree := range []Tree{static, matchbox} {
		for name, file := range tree {
			holds := strings.Contains(string(file.Data), "hunter2")
			if holds {
				holders = append(holders, name)
			}
			if file.Secret != (holds || strings.HasSuffix(name, ".ign")) {
				t.Errorf("%s: secret is %t", name, file.Secret)
			}
		}
	}
	if len(holders) != 3 || !slices.Contains(holders, "profiles/lab-m1.json") {
		t.Errorf("the argument is in %s", holders)
	}
}
