//go:build real

package selinux

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/selinux/selinuxtest"
)

// The paths are the policy's own patterns made plain, and a sample of this machine's.
func TestRealLabelsAgreeWithMatchpathcon(t *testing.T) {
	name := filepath.Join(selinuxtest.Policy(t), "file_contexts")
	c, err := Load(name, os.ReadFile)
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	plain := strings.NewReplacer(`(/.*)?`, "/x", `(.*/)?`, "x/", `\.`, ".", ".*", "x", "?", "", "(", "", ")", "")
	for _, r := range c.patterns {
		paths = append(paths, plain.Replace(r.pattern))
	}
	for literal := range c.literals {
		paths = append(paths, literal, strings.TrimPrefix(literal, "/usr"))
	}
	for _, glob := range []string{"/usr/*/*", "/usr/lib/*/*", "/etc/*"} {
		found, _ := filepath.Glob(glob)
		paths = append(paths, found...)
	}
	// matchpathcon resolves links on this machine, so leave out what is behind one.
	usable := regexp.MustCompile(`^(/[\w.+@-]+)+$`)
	paths = slices.DeleteFunc(paths, func(p string) bool {
		resolved, err := filepath.EvalSymlinks(p)
		return !usable.MatchString(p) || filepath.Clean(p) != p || err == nil && resolved != p
	})
	if len(paths) < 5000 {
		t.Fatalf("only %d paths", len(paths))
	}
	for kind, mode := range map[string]fs.FileMode{"file": 0, "dir": fs.ModeDir, "lnk_file": fs.ModeSymlink} {
		out, err := exec.Command("matchpathcon", append([]string{"-N", "-n", "-f", name, "-m", kind}, paths...)...).Output()
		want := strings.Fields(string(out))
		if err != nil || len(want) != len(paths) {
			t.Fatalf("matchpathcon gave %d labels for %d paths: %v", len(want), len(paths), err)
		}
		for i, p := range paths {
			if got, err := c.Label(p, mode); err != nil || got != strings.TrimPrefix(want[i], "<<none>>") {
				t.Errorf("%s %s: got %q, %v; want %s", kind, p, got, err, want[i])
			}
		}
	}
	t.Logf("%d paths agree as files, folders and links", len(paths))
}
