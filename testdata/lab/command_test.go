//go:build lab

package lab_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
)

// This file runs imgforge's commands in a project.

// asProgram is the name under which the tests' own program acts as imgforge, so that a test can kill it.
const asProgram = "imgforge"

// arguments adds to a command what it needs in the lab.
func (p project) arguments(command string) []string {
	args := strings.Fields(command)
	changesNodes := args[0] == "apply" || args[0] == "upgrade" || strings.HasPrefix(command, "certs rotate")
	if changesNodes && !strings.Contains(command, "--settle") {
		args = append(args, "--settle=0")
	}
	if (changesNodes || args[0] == "etcd" || args[0] == "remove") && !strings.Contains(command, "--ssh-key") {
		args = append(args, "--ssh-key", p.site.key.File)
	}
	return append([]string{"-C", p.dir}, args...)
}

// progressWriter calls a function with each message.
type progressWriter func(line string)

func (w progressWriter) Write(text []byte) (int, error) {
	w(string(text))
	return len(text), nil
}

// watch runs a command, calls progress with each of its messages, and returns all that it printed.
func (p project) watch(ctx context.Context, status int, command string, progress func(line string)) string {
	p.t.Helper()
	var out bytes.Buffer
	got := cli.Run(ctx, p.arguments(command), &out, io.MultiWriter(&out, progressWriter(progress)))
	if got != status {
		p.t.Fatalf("imgforge %s: exit status %d, want %d\n%s", command, got, status, &out)
	}
	return out.String()
}

// imgforge runs a command that must end with a status, and returns all that it printed.
func (p project) imgforge(status int, command string) string {
	p.t.Helper()
	return p.watch(p.t.Context(), status, command, func(string) {})
}

// interruptAt runs a command until it prints a line, and then ends it as Ctrl-C would.
func (p project) interruptAt(command, line string) string {
	p.t.Helper()
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	return p.watch(ctx, 3, command, func(printed string) {
		if strings.HasPrefix(printed, line) {
			cancel()
		}
	})
}

// killAt runs a command until it prints a line, and then ends it as kill -9 does, with no chance to clean up.
func (p project) killAt(command, line string) {
	p.t.Helper()
	cmd := exec.CommandContext(p.t.Context(), "/proc/self/exe", p.arguments(command)...)
	cmd.Args[0] = asProgram
	output, err := cmd.StdoutPipe()
	must(p.t, err)
	cmd.Stderr = cmd.Stdout
	must(p.t, cmd.Start())
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if strings.HasPrefix(lines.Text(), line) {
			must(p.t, cmd.Process.Signal(os.Kill))
			break
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		p.t.Fatalf("imgforge %s ended before it was killed at %q: %v\n%s", command, line, err, &printed)
	}
	p.t.Logf("killed %s at %q", command, line)
}
