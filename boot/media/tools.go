package media

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// toolDirs are folders that may hold e2fsprogs, and are seldom on a user's PATH.
var toolDirs = []string{"/usr/sbin", "/sbin", "/opt/homebrew/opt/e2fsprogs/sbin", "/usr/local/opt/e2fsprogs/sbin"}

// FindTool returns the path of one of the host's programs.
func FindTool(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	for _, dir := range toolDirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("this needs the program %s, which is not installed; `imgforge doctor` says how to get it", name)
}

// requireTools fails if one of the programs is missing. Call it before slow work that would need them only at its end.
func requireTools(names ...string) error {
	for _, name := range names {
		if _, err := FindTool(name); err != nil {
			return err
		}
	}
	return nil
}

// fixedTime is the date of everything that the host's programs write, so that their output is reproducible.
const fixedTime = "1700000000"

// runTool runs a program in dir and returns its output. Callers must name files relative to dir, because these programs
// give a special meaning to characters that a user's path may hold.
func runTool(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	path, err := FindTool(name)
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(os.Environ(), "LC_ALL=C", "E2FSPROGS_FAKE_TIME="+fixedTime, "SOURCE_DATE_EPOCH="+fixedTime)
	if err := cmd.Run(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("%s failed (%v):\n%s", name, err, lastLines(stdout.String()+stderr.String(), 10))
	}
	return stdout.Bytes(), nil
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(len(lines)-count, 0):], "\n")
}
