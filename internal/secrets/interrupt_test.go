package secrets_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/secrets"
)

// stepContext calls step wherever the work could be cancelled.
type stepContext struct {
	context.Context
	step func()
}

func (c *stepContext) Err() error {
	c.step()
	return nil
}

// interruptible is each change to a store, as its owner, who stays a recipient, makes it.
var interruptible = map[string]func(ctx context.Context, dir string, owner person) error{
	"encrypt": func(ctx context.Context, dir string, owner person) error {
		return encrypt(ctx, dir, owner.options(), adding(owner))
	},
	"remove": func(ctx context.Context, dir string, owner person) error {
		change := secrets.Change{}
		if slices.ContainsFunc(must(secrets.Recipients(dir)), func(r secrets.Recipient) bool { return r.Comment == "leaver" }) {
			change = removing("leaver")
		}
		return encrypt(ctx, dir, owner.options(), change)
	},
	"decrypt": func(ctx context.Context, dir string, owner person) error { return decrypt(ctx, dir, owner.options()) },
}

// interruption is a store before a change.
type interruption struct {
	change, dir   string
	owner, leaver person
	first         issued
}

func newInterruption(t *testing.T, change string) interruption {
	c := interruption{change: change, dir: t.TempDir(), owner: newPerson(t, "owner"), leaver: newPerson(t, "leaver")}
	writeFile(t, c.dir+"/.gitignore", "/out/\n/secrets/\n")
	c.first = mustIssue(t, c.dir, options, request)
	if change != "encrypt" {
		mustEncrypt(t, c.dir, c.owner, adding(c.owner, c.leaver))
	}
	return c
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	must(0, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// check wants what an interruption left to hold every secret, and the same command to finish the change.
func (c interruption) check(t *testing.T, left string) {
	t.Helper()
	if mustIssue(t, copyOf(t, left), c.owner.options(), request).essence() != c.first.essence() {
		t.Fatal("a secret was lost")
	}
	if err := interruptible[c.change](t.Context(), left, c.owner); err != nil {
		t.Fatal(err)
	}
	done, old := filesOf(left), filesOf(c.dir)
	if got := mustIssue(t, left, c.owner.options(), request); got.essence() != c.first.essence() ||
		got.Warnings != nil || !maps.Equal(done, filesOf(left)) {
		t.Errorf("the change is not finished: %v", got.Warnings)
	}
	for name, text := range done {
		unfinished := strings.Contains(name, ".imgforge-tmp-") && filepath.Dir(name) != "."
		if sealed := strings.HasSuffix(name, ".age"); unfinished || sealed && (c.change == "decrypt" || text == old[name]) {
			t.Errorf("%s is left", name)
		}
	}
	if ignored := done["secrets/.gitignore"] == "*\n"; ignored != (c.change == "decrypt") || done[".gitignore"] != "/out/\n" {
		t.Errorf("git ignores the store: %t, %q", ignored, done[".gitignore"])
	}
	if c.change != "decrypt" {
		wantNoPlaintext(t, left, c.first)
		_, err := issue(left, c.leaver.options(), request)
		wantRule(t, err, "no-identity")
	}
}

// A copy of the folder is what a kill would leave. TestRealKill does kill, at every system call.
func TestInterruptionLosesNothing(t *testing.T) {
	for change, run := range interruptible {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			c := newInterruption(t, change)
			work := copyOf(t, c.dir)
			var states []string
			if err := run(&stepContext{t.Context(), func() { states = append(states, copyOf(t, work)) }},
				work, c.owner); err != nil || len(states) < 4 {
				t.Fatalf("%d steps: %v", len(states), err)
			}
			for _, left := range states {
				c.check(t, left)
			}
		})
	}
}
