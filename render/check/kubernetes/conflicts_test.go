package kubernetes

import (
	"os"
	"testing"

	"go.yaml.in/yaml/v4"
)

func TestTheBaseProfileSetsTheSysctlsThatTheKubeletRequires(t *testing.T) {
	data, err := os.ReadFile("../../../profiles/builtin/base.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var base struct{ Sysctls map[string]string }
	if err := yaml.Unmarshal(data, &base); err != nil {
		t.Fatal(err)
	}
	for name, want := range kernelDefaults {
		if got := base.Sysctls[name]; got != want {
			t.Errorf("base.yaml sets %s to %q, and the kubelet requires %q", name, got, want)
		}
	}
}
