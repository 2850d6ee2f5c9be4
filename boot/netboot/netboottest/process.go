// Package netboottest runs servers for tests of network boot, and gives them a private network.
//
// This package is for imgforge's own commands, and may change in any release.
package netboottest

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Output collects what a program prints. It may be read while it is written.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Process is a program that runs until its test ends.
type Process struct {
	*exec.Cmd
	Log Output

	t    testing.TB
	done chan struct{}
}

// Start starts a program. If the test fails, the end of its output is logged.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := prepare(t, cmd)
	p.watch(cmd.Start())
	return p
}

func prepare(t testing.TB, cmd *exec.Cmd) *Process {
	p := &Process{Cmd: cmd, t: t, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.Log, &p.Log, time.Second
	return p
}

func (p *Process) watch(startErr error) {
	p.t.Helper()
	if startErr != nil {
		p.t.Fatal(startErr)
	}
	go func() {
		_ = p.Wait() // ProcessState has it
		close(p.done)
	}()
	p.t.Cleanup(func() {
		p.Stop(syscall.SIGTERM)
		if log := p.Log.String(); p.t.Failed() {
			p.t.Logf("%q:\n%s", p.Args, log[max(len(log)-6000, 0):])
		}
	})
}

// Stop sends a signal, and waits for the program's end.
func (p *Process) Stop(signal os.Signal) {
	_ = p.Process.Signal(signal) // it may have ended
	<-p.done
}

// Await returns the first match in the program's output, waiting for one if need be.
func (p *Process) Await(pattern string) []string {
	p.t.Helper()
	compiled := regexp.MustCompile(pattern)
	for deadline, ended := time.After(2*time.Minute), false; ; {
		if match := compiled.FindStringSubmatch(p.Log.String()); match != nil {
			return match
		} else if ended {
			p.t.Fatalf("%s did not print %q", p.Args[0], pattern)
		}
		select {
		case <-p.done:
			ended = true
		case <-deadline:
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// URL waits for `imgforge serve` to listen, and returns where.
func (p *Process) URL() string {
	p.t.Helper()
	return p.Await(`point iPXE at (\S+)/boot.ipxe`)[1]
}

// Nginx returns the command that runs nginx in the foreground, with one server block.
func Nginx(t testing.TB, server string) *exec.Cmd {
	t.Helper()
	dir := t.TempDir()
	settings := "daemon off;\npid nginx.pid;\nerror_log stderr notice;\n" +
		"worker_processes auto;\nevents {}\nhttp {\naccess_log off;\nkeepalive_requests 1000000;\n"
	if os.Geteuid() == 0 { // an export's configs are its owner's alone
		settings = "user root;\n" + settings
	}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		settings += kind + "_temp_path " + kind + ";\n"
	}
	if err := os.WriteFile(dir+"/nginx.conf", []byte(settings+"server {\n"+server+"\n}\n}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return exec.Command("nginx", "-e", "stderr", "-p", dir, "-c", "nginx.conf")
}

// NginxReady is what nginx prints once it listens.
const NginxReady = "start worker process "
