//go:build real

package ignition_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

// program runs the stock butane, and returns nil if it refuses the input.
func program(t *testing.T, input []byte, args ...string) []byte {
	t.Helper()
	cmd := exec.Command("butane", args...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	if refusal, ok := err.(*exec.ExitError); ok {
		t.Logf("butane: %s", refusal.Stderr)
		return nil
	} else if err != nil {
		t.Fatal(err)
	}
	return output
}

func sameConfig(t *testing.T, got, want []byte) {
	t.Helper()
	if got == nil {
		t.Fatal("butane refuses the rendered file")
	}
	if got, want := canonical(t, nodetest.Parse(t, got).Config), canonical(t, nodetest.Parse(t, want).Config); got != want {
		t.Errorf("got  %.2000s\nwant %.2000s", got, want)
	}
}

func TestRealButaneReadsRenderedNodes(t *testing.T) {
	for _, runtime := range []string{"crio", "containerd"} {
		for name, node := range nodetest.Render(t, nodetest.Project(t, map[string]string{
			"profiles/pool.yaml": "version: 1\nextends: worker\n",
			"cluster.yaml": `version: 1
kubernetes: {endpoint: 192.0.2.10, vip: true, runtime: ` + runtime + `}
proxy: {http: "http://proxy.example.com:3128"}
registryMirrors: {docker.io: [https://mirror.example.com]}
nodes:
  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: w1, role: worker, network: {vlan: 7, bond: {members: [eno1, eno2]}}}
`})) {
			t.Run(runtime+"/"+name, func(t *testing.T) { sameConfig(t, program(t, node.Butane, "--strict"), node.Ignition) })
		}
	}
}

// Whatever the butane program accepts of other people's configs must mean the same here.
func TestRealPublicConfigs(t *testing.T) {
	dir := filepath.Join(os.Getenv("IMGFORGE_PUBLIC"), "butane")
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatalf("set IMGFORGE_PUBLIC to the folder of public files: %v", err)
	}
	compared := 0
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			source, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				t.Fatal(err)
			}
			want := program(t, source)
			config, problems := load(t, dir, nil, entry.Name())
			if want == nil || bytes.Contains(source, []byte("replace:")) {
				if problems == nil {
					t.Error("imgforge has no finding")
				}
				return
			}
			if warns := program(t, source, "--strict") == nil; problems.HasErrors() || warns != (problems != nil) {
				t.Fatalf("butane warns: %t; imgforge says: %v", warns, problems)
			}
			sameConfig(t, config.AppendIgnition(nil), want)
			sameConfig(t, program(t, config.AppendButane(nil), "--strict"), want)
			compared++
		})
	}
	t.Logf("compared %d of %d", compared, len(entries))
	if compared < len(entries)/2 {
		t.Error("too few to judge by")
	}
}
