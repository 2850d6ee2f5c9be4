//go:build real

package boottest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/imgforge/imgforge/internal/bash"
	"github.com/imgforge/imgforge/internal/tether"
)

// localShell runs the probe's agent on this machine, with a folder of the test's for its own.
func localShell(t *testing.T) shell {
	t.Helper()
	conn, theirs, err := tether.SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	cmd := exec.Command("bash", "-c",
		strings.Replace(probeScript, "home=/run/imgforge-probe", "home="+bash.AlwaysQuote(t.TempDir()), 1), "probe", "serve")
	cmd.Stdin, cmd.Stdout = theirs, theirs
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(); _ = cmd.Wait() })
	return newAgent(conn).run
}

func TestRealAgentRunsScripts(t *testing.T) {
	run, ctx := localShell(t), t.Context()
	const text = " it's \"$(false)\" \\ `x`\n\tü "
	if output, err := run(ctx, command("printf", "%s", text)+" >&2; exit 3"); output != text || !errors.Is(err, exitError(3)) {
		t.Errorf("got %q, %v", output, err)
	}
	// Neither can finish unless both are under way.
	pipe := bash.AlwaysQuote(filepath.Join(t.TempDir(), "pipe"))
	if _, err := run(ctx, "mkfifo "+pipe); err != nil {
		t.Fatal(err)
	}
	var both sync.WaitGroup
	for letter, script := range map[string]string{"a": "echo >" + pipe, "b": "read <" + pipe} {
		both.Go(func() {
			if output, err := run(ctx, script+"; head -c 200000 /dev/zero | tr '\\0' "+letter); err != nil ||
				output != strings.Repeat(letter, 200000) {
				t.Errorf("got %d bytes, %v", len(output), err)
			}
		})
	}
	both.Wait()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := run(cancelled, "sleep 1"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRealProgramsAreTried(t *testing.T) {
	dir := t.TempDir()
	elf, err := os.ReadFile("/bin/ls")
	if err != nil {
		t.Fatal(err)
	}
	s := &checkedNode{run: localShell(t)}
	for name, test := range map[string]struct{ contents, fault string }{
		"whole":   {string(elf), ""},
		"script":  {"#!/usr/bin/env bash\nexit 1\n", ""}, // it is not run
		"kubelet": {"#!/bin/sh\necho \"no $1\"; exit 1\n", "no --version"},
		"orphan":  {"#!/usr/bin/env nopython\n", "needs nopython"},
		"cut-off": {strings.ReplaceAll(string(elf), "libc.so.6", "libq.so.6"), "libq.so.6 => not found"},
		"absent":  {"", "is missing"},
	} {
		s.programs = []string{filepath.Join(dir, name)}
		if test.contents != "" {
			if err := os.WriteFile(s.programs[0], []byte(test.contents), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		_, err := s.programsRun(t.Context())
		if f, failed := errors.AsType[*Failure](err); test.fault == "" && err != nil ||
			test.fault != "" && (!failed || !strings.Contains(strings.Join(f.Lines, "\n"), test.fault)) {
			t.Errorf("%s: %#v", name, err)
		}
	}
}
