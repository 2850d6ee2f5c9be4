//go:build real

package boottest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestRealGitIgnoresTheKeysOfARun(t *testing.T) {
	c := newEnv(t.Context(), Options{LogDir: t.TempDir()})
	defer c.cleanUp()
	git := func(args ...string) string {
		output, err := exec.Command("git", append([]string{"-C", c.options.LogDir}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("git %q: %v\n%s", args, err, output)
		}
		return string(output)
	}
	git("init", "-q")
	if err := os.WriteFile(filepath.Join(c.options.LogDir, "notes"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{kubeconfigName, "m1.ssh_key"} {
		if _, err := c.writeAccessFile(name, "a key"); err != nil {
			t.Fatal(err)
		}
	}
	git("add", "-A")
	if staged := git("ls-files"); staged != ".gitignore\nnotes\n" {
		t.Errorf("git staged:\n%s", staged)
	}
}
