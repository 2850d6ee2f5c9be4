//go:build real

package vnet

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestRealStackFailureIsReported(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/qemu-system-x86_64", []byte("#!/bin/sh\necho built without slirp >&2\nexit 1\n"), 0o755))
	t.Setenv("PATH", dir)
	if _, err := Start(t.Context(), Config{}); !strings.Contains(fmt.Sprint(err), "built without slirp") {
		t.Errorf("Start: %v", err)
	}
}

func TestRealStackEndsWithAKilledProcess(t *testing.T) {
	if os.Getenv("VNET_TEST_VICTIM") != "" {
		fmt.Println(start(t, Config{}).stack.door)
		time.Sleep(time.Minute)
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "VNET_TEST_VICTIM=1")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	var door string
	_, err = fmt.Fscanln(stdout, &door)
	must(t, err)
	knock := func() error {
		c, err := net.DialTimeout("tcp", door, time.Second)
		if err == nil {
			c.Close()
		}
		return err
	}
	must(t, knock())
	must(t, cmd.Process.Kill())
	cmd.Wait()
	for start := time.Now(); !errors.Is(knock(), syscall.ECONNREFUSED); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("QEMU still runs")
		}
	}
}

// The door is open to every program on the machine, so it must lead nowhere.
func TestRealDoorTurnsAwayStrangersAndEndsWithTheNetwork(t *testing.T) {
	n := start(t, site())
	c, err := net.Dial("tcp", n.stack.door.String())
	must(t, err)
	defer c.Close()
	must(t, c.SetDeadline(time.Now().Add(time.Minute)))
	if data, err := io.ReadAll(c); len(data) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a stranger read %q, %v", data, err)
	}
	n.Close()
	if _, err := net.Dial("tcp", n.stack.door.String()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("after Close: %v", err)
	}
}
