package apply

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/gitcmd"
)

// Checkout is the copy of the project that apply runs in.
type Checkout struct {
	// Folder is a hash of the host's name and the path. It tells this copy from others without revealing either.
	Folder string `json:"folder"`
	// Commit is the last one that changed the project. It is empty outside git.
	Commit     string `json:"commit,omitempty"`
	CommitTime int64  `json:"commitTime,omitempty"`
	// Uncommitted is set if the project has changes that Commit lacks.
	Uncommitted bool `json:"uncommitted,omitempty"`

	// git returns nothing and false if git fails or is not installed.
	git func(args ...string) (string, bool)
}

// CheckoutOf describes the project in dir.
func CheckoutOf(ctx context.Context, dir string) (Checkout, error) {
	path, err := filepath.Abs(dir)
	if err != nil {
		return Checkout{}, err
	}
	host, err := os.Hostname()
	if err != nil {
		return Checkout{}, err
	}
	c := Checkout{Folder: fmt.Sprintf("%.8x", sha256.Sum256([]byte(host+":"+path)))}
	c.git = func(args ...string) (string, bool) {
		out, err := gitcmd.Output(ctx, dir, append([]string{"--no-optional-locks"}, args...)...)
		return strings.TrimSpace(string(out)), err == nil
	}
	last, _ := c.git("log", "-1", "--no-show-signature", "--format=%H %ct", "--", ".")
	if commit, seconds, found := strings.Cut(last, " "); found {
		changes, _ := c.git("status", "--porcelain", "--", ".")
		c.Commit, c.Uncommitted = commit, changes != ""
		c.CommitTime, err = strconv.ParseInt(seconds, 10, 64)
	}
	return c, err
}

// contains reports whether a commit is in the checkout's history.
func (c Checkout) contains(commit string) bool {
	_, ok := c.git("merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD")
	return ok
}

// missedCommit returns a later commit of the project that git knows and the checkout lacks, or "".
// It looks on the checkout's upstream branch or, if HEAD is detached, on every branch.
func (c Checkout) missedCommit() string {
	if c.Commit == "" {
		return ""
	}
	later := []string{"--branches", "--remotes"}
	if _, onBranch := c.git("symbolic-ref", "--quiet", "HEAD"); onBranch {
		later = []string{"@{upstream}"}
	}
	args := append([]string{"rev-list", "-1", "--ancestry-path"}, later...)
	commit, ok := c.git(append(args, "^HEAD", "--", ".")...)
	if !ok {
		return ""
	}
	return commit
}
