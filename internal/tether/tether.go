// Package tether starts programs that cannot outlive this process.
package tether

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// script runs the program in its arguments with exec, and leaves a watcher behind that kills their process group when
// standard input ends. Only this process holds the other end of that pipe, and the kernel closes it however this
// process dies. Unlike a parent-death signal, that works on macOS too, and also ends the helpers that QEMU starts.
//
// The watcher closes its copies of the outputs and of the first extra file, so that their readers see the end of the
// file when the program exits.
const script = `{ (exec >/dev/null 2>&1 3>&-; read -r _ <&9; kill -s KILL 0) & } 9<&0; exec "$@" </dev/null`

// Start starts a program that is killed when ctx is done, release is
// called, or this process ends. The caller must wait for cmd, then release it.
func Start(
	ctx context.Context, argv []string, files []*os.File, stdout, stderr io.Writer,
) (cmd *exec.Cmd, release func(), err error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	cmd = exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh"}, argv...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = theirs, stdout, stderr, files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, nil, err
	}
	return cmd, func() { ours.Close() }, nil
}
