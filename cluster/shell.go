package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/imgforge/imgforge/internal/diag"
)

// sshFailed is the status with which ssh reports a failure of its own.
const sshFailed = 255

// Shell is a login to a node through the system's ssh program.
type Shell struct {
	User     string
	KeyFiles []string // if there are none, ssh tries its agent and its usual files
	// Command is joined by spaces, and read by the user's shell on the node. Without one, that shell is interactive.
	Command []string
	// Terminal gives a command a terminal.
	Terminal       bool
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run logs in, and returns the exit status of ssh. It refuses a machine that lacks the node's rendered host key.
func (s Shell) Run(ctx context.Context, t *Target) (status int, err error) {
	for _, file := range s.KeyFiles {
		if _, err := os.Stat(file); err != nil { // ssh would pass over it in silence
			return 0, diag.Errorf(diag.Pos{File: file}, "ssh-key", "cannot use this SSH key: %v", errors.Unwrap(err)).Err()
		}
	}
	host, port, err := net.SplitHostPort(t.Address)
	if err != nil {
		return 0, err
	}
	knownHosts, err := os.CreateTemp("", "imgforge-known-hosts-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(knownHosts.Name())
	_, err = fmt.Fprintln(knownHosts, t.Name, t.HostKey)
	if err := errors.Join(err, knownHosts.Close()); err != nil {
		return 0, err
	}
	args := append(s.options(t.Name, knownHosts.Name()), "-p", port, "--", host)
	cmd := exec.CommandContext(ctx, "ssh", append(args, s.Command...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Stdin, s.Stdout, s.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets ssh restore the terminal
	err = cmd.Run()
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case ran && exit.Exited():
		return exit.ExitCode(), nil
	case ran:
		return sshFailed, nil
	case err != nil:
		return 0, fmt.Errorf("run OpenSSH's client: %w", err)
	}
	return 0, nil
}

// options has ssh read no configuration file, which could add trusted keys or reuse a connection that was never checked.
func (s Shell) options(node, knownHosts string) []string {
	args := []string{"-F", os.DevNull, "-l", s.User,
		"-o", "StrictHostKeyChecking=yes", "-o", "HostKeyAlias=" + node,
		"-o", "UserKnownHostsFile=" + optionPath(knownHosts), "-o", "GlobalKnownHostsFile=" + os.DevNull,
		"-o", "PreferredAuthentications=publickey", "-o", fmt.Sprint("ConnectTimeout=", dialTimeout.Seconds()),
	}
	for _, file := range s.KeyFiles {
		args = append(args, "-o", "IdentitiesOnly=yes", "-o", "IdentityFile="+optionPath(file))
	}
	if s.Terminal {
		args = append(args, "-tt")
	}
	return args
}

// optionPath quotes a path for an option of ssh, which would split it at spaces and expand its percent signs.
func optionPath(path string) string { return strconv.Quote(strings.ReplaceAll(path, "%", "%%")) }
