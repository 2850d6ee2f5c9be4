//go:build real

package scriptlet_test

import (
	"os/exec"
	"strings"
	"testing"
)

// These show that the other tests expect what the real programs do.

func TestRealBashAgrees(t *testing.T) {
	for _, c := range flows {
		out, err := exec.Command("env", "-i", "bash", "--posix", "-c", "mark() { echo $1; }\ny=\n"+c[0], "sh", "1").Output()
		if got := strings.Join(strings.Fields(string(out)), " "); got != c[1] || err != nil {
			t.Errorf("%s\n got %q, %v\nwant %q", c[0], got, err, c[1])
		}
	}
}

func TestRealSedAgrees(t *testing.T) {
	for _, c := range edits {
		sed := exec.Command("sed", c[0])
		sed.Stdin = strings.NewReader(unedited)
		if got, err := sed.Output(); string(got) != c[1] || err != nil {
			t.Errorf("%s: got %q, %v", c[0], got, err)
		}
	}
}
