//go:build real

package secrets_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/secrets"
)

// The test binary stands in for imgforge. During init it is still on its first
// thread, and stays there, which strace needs in order to count its calls.
func init() {
	if args := strings.Split(os.Getenv("SECRETS_TEST_CHANGE"), "\n"); len(args) == 4 {
		runtime.LockOSThread()
		owner := person{must(secrets.ParseRecipient(args[2])), args[3]}
		must(0, interruptible[args[0]](context.Background(), args[1], owner))
		os.Exit(0)
	}
}

// strace sends SIGKILL on entry to the nth call of each kind that changes a folder or a file.
func TestRealKill(t *testing.T) {
	for change := range interruptible {
		t.Run(change, func(t *testing.T) {
			c, kills := newInterruption(t, change), 0
			for _, calls := range []string{"write", "mkdirat", "unlinkat", "?renameat,renameat2"} {
				for n := 1; ; n++ {
					left := copyOf(t, c.dir)
					cmd := exec.Command("strace", "-o", os.DevNull, "-e", "trace="+calls, "-e",
						fmt.Sprintf("inject=%s:signal=KILL:when=%d", calls, n), must(os.Executable()))
					cmd.Env = append(os.Environ(),
						"SECRETS_TEST_CHANGE="+strings.Join([]string{change, left, c.owner.String(), c.owner.file}, "\n"))
					output, err := cmd.CombinedOutput()
					if err == nil {
						break
					} else if err.Error() != "signal: killed" {
						t.Fatalf("%v\n%s", err, output)
					}
					kills++
					if !t.Run(fmt.Sprint(calls, n), func(t *testing.T) { c.check(t, left) }) {
						return
					}
				}
			}
			t.Logf("%d kills", kills)
			if kills < 20 {
				t.Error("that is too few")
			}
		})
	}
}

// BenchmarkStore reads the secrets of 1,000 nodes, as a render does.
func BenchmarkStore(b *testing.B) {
	dir, owner := b.TempDir(), newPerson(b, "owner")
	read := func() {
		s := must(secrets.Open(dir, owner.options()))
		for i := range 1000 {
			must(s.Node(fmt.Sprint("n", i), []secrets.Request{request}))
		}
		must(0, s.Commit())
	}
	read()
	for _, kind := range []string{"plain", "encrypted"} {
		if kind == "encrypted" {
			must(0, encrypt(b.Context(), dir, owner.options(), adding(owner)))
		}
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				read()
			}
		})
	}
}
