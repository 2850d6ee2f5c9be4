//go:build real

package apply

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRealGitTellsAnOlderCheckout(t *testing.T) {
	dir, seconds := t.TempDir(), 1_800_000_000
	// checkout runs a script in one of the clones, and describes that.
	checkout := func(clone, script string) Checkout {
		t.Helper()
		seconds++
		cmd := exec.Command("sh", "-ec",
			`commit() { echo "$1" >site; git add site; git commit -qm "$1"; }; mkdir -p "$0"; cd "$0"; `+script, clone)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null",
			fmt.Sprintf("GIT_COMMITTER_DATE=%d +0000", seconds),
			"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.com")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		c, err := CheckoutOf(t.Context(), dir+"/"+clone)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	checkout("a", "git init -qb main; commit first")
	checkout("b", "git clone -q ../a .")
	checkout("a", "commit second")

	// The node was installed from the second commit, and apply has never changed it.
	n := &siteNode{having(file("/etc/site", "second"))}
	for _, step := range []struct{ clone, script, text, want string }{
		{"b", "git fetch -q", "first", "which the node may have been installed from"},
		{"a", "git checkout -q HEAD~", "first", "which the node may have been installed from"},
		{"a", "git checkout -q main; commit third", "third", ""},
		{"b", "git merge -q", "second", "which was applied there"},
		{"b", "echo own >site", "own", "which was applied there"},
		{"b", "git checkout -q site; git pull -q; commit first", "first", ""}, // a revert is a newer commit
		{"b", "echo edited >site", "edited", ""},
		{"a", "git pull -q ../b", "first", "it would put /etc/site back"},
		{"b", "git checkout -q site", "first", ""},
		{"b", "echo amended >site; git commit -qa --amend -m amended", "amended", ""},
	} {
		if why := n.apply(t, checkout(step.clone, step.script), step.text); !strings.Contains(why, step.want) ||
			(why == "") != (step.want == "") {
			t.Fatalf("in %s, after %q: %q, want %q", step.clone, step.script, why, step.want)
		}
	}
}
