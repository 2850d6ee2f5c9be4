package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render/nodetest"
)

// fleet is a cluster.yaml with one master and count-1 workers.
func fleet(count int) string {
	var text strings.Builder
	text.WriteString("version: 1\nkubernetes: {podCIDR: 10.128.0.0/9}\nnetwork: {gateway: 172.16.0.1, dns: [172.16.0.1]}\n" +
		"sshKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBZ+YIjDllKjWf7rEGapc2teoo4NvIXyIGYz7AlqFuNI]\n" +
		"nodes:\n  - {name: m1, role: master, address: 172.16.0.2/16}\n")
	for i := 1; i < count; i++ {
		fmt.Fprintf(&text, "  - {name: w%d, role: worker, mac: \"52:54:00:00:%02x:%02x\", address: 172.16.%d.%d/16}\n",
			i, i>>8, i&255, 1+i/200, 1+i%200)
	}
	return text.String()
}

func renderCommand(dir string, args ...string) *exec.Cmd {
	return exec.Command("imgforge", append([]string{"-C", dir, "render"}, args...)...)
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
}

// snapshot returns every file under dir.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestRendersAtOnceShareOneSetOfAuthorities(t *testing.T) {
	dir := nodetest.Project(t, map[string]string{"cluster.yaml": fleet(3)})
	outputs := make([]bytes.Buffer, 6)
	var running []*exec.Cmd
	for i := range outputs {
		cmd := renderCommand(dir, "--node", "m1", "--stdout")
		cmd.Stdout = &outputs[i]
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		running = append(running, cmd)
	}
	for i, cmd := range running {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
		if outputs[i].Len() == 0 || outputs[i].String() != outputs[0].String() {
			t.Errorf("render %d differs from the first", i)
		}
	}
}

// The kill comes as soon as a step's first trace is on disk.
func TestKillLeavesOnlyWholeFiles(t *testing.T) {
	for _, trace := range []string{"secrets", "secrets/.imgforge-tmp-*",
		"secrets/cluster", "secrets/nodes/*.pem", "out/.imgforge-tmp-*", "out/*.ign"} {
		t.Run(trace, func(t *testing.T) {
			dir := nodetest.Project(t, map[string]string{"cluster.yaml": fleet(30)})
			cmd := renderCommand(dir)
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			exited := make(chan error, 1)
			go func() { exited <- cmd.Wait() }()
			for len(exited) == 0 {
				if found, _ := filepath.Glob(filepath.Join(dir, trace)); found != nil {
					_ = cmd.Process.Kill() // it may have just finished
				}
				time.Sleep(100 * time.Microsecond)
			}
			left := snapshot(t, dir)
			mustRun(t, renderCommand(dir))
			final := snapshot(t, dir)
			for name, text := range left {
				if !strings.Contains(name, ".imgforge-tmp-") && final[name] != text {
					t.Errorf("the next render changed %s", name)
				}
			}
			for name := range final {
				if strings.Contains(name, ".imgforge-tmp-") {
					t.Errorf("the next render left %s", name)
				}
			}
		})
	}
}

// A limit on file size fails a write half way, as a full disk does.
func TestFailedWriteChangesNothing(t *testing.T) {
	dir := nodetest.Project(t, map[string]string{"cluster.yaml": fleet(3)})
	mustRun(t, renderCommand(dir))
	// The workers' files come first and fit the limit; the master's do not.
	cluster := strings.Replace(fleet(3), "  - {name: m1, role: master, address: 172.16.0.2/16}\n", "", 1) +
		"  - {name: m1, role: master, address: 172.16.0.2/16}\ntimeServers: [ntp.example.com]\n"
	if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(cluster), 0o644); err != nil {
		t.Fatal(err)
	}
	before := snapshot(t, dir)
	cmd := exec.Command("sh", "-c", `ulimit -f 64 && exec imgforge -C "$0" render`, dir)
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 3 || !strings.Contains(string(output), "m1.ign: file too large") {
		t.Errorf("exit status %d: %s", cmd.ProcessState.ExitCode(), output)
	}
	if !maps.Equal(before, snapshot(t, dir)) {
		t.Error("the failed render changed the project")
	}
}
