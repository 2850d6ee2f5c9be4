//go:build real

package cluster_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/clustertest"
)

func TestRealSSHPassesStreamsAndChecksTheHostKey(t *testing.T) {
	key := newKey(t)
	awkward := filepath.Join(t.TempDir(), `100%d "of" it`)
	must(t, os.Mkdir(awkward, 0o700))
	t.Setenv("TMPDIR", awkward)
	t.Setenv("SSH_AUTH_SOCK", "")
	node := clustertest.Node(t, "m1", func(command string, stdin io.Reader, stdout io.Writer) uint32 {
		fmt.Fprint(stdout, command, ":")
		io.Copy(stdout, stdin)
		return 7
	})
	const input = "\x00\xff\r\n~."
	run := func() (status int, stdout, stderr string) {
		var out, errors strings.Builder
		status, err := cluster.Shell{User: "core", KeyFiles: []string{key.File}, Command: []string{"-v", "a | b"},
			Stdin: strings.NewReader(input), Stdout: &out, Stderr: &errors}.Run(t.Context(), node)
		must(t, err)
		return status, out.String(), errors.String()
	}
	if status, stdout, stderr := run(); status != 7 || stdout != "-v a | b:"+input || stderr != "" {
		t.Errorf("status %d, output %q, messages %q", status, stdout, stderr)
	}
	node.HostKey = key.Public
	if status, stdout, stderr := run(); status != 255 || stdout != "" || !strings.Contains(stderr, "verification failed") {
		t.Errorf("with another host key: status %d, output %q, messages %q", status, stdout, stderr)
	}
	if left, _ := os.ReadDir(awkward); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}
