// Package selinuxtest finds the real policy that `make tools` unpacks.
package selinuxtest

import (
	"os"
	"path/filepath"
	"testing"
)

// Policy returns the folder that holds the policy's file_contexts.
func Policy(t testing.TB) string {
	t.Helper()
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		dir := filepath.Join(bin, "../selinux-policy")
		if _, err := os.Stat(filepath.Join(dir, "file_contexts")); err == nil {
			return dir
		}
	}
	t.Fatal("there is no SELinux policy beside any folder of PATH; use `make test-real`")
	return ""
}
