//go:build rig

package rig

import (
	"testing"

	"github.com/imgforge/imgforge/layers/rpmtest"
)

// The fixtures fill a program that has no source with a script that only prints its name.
func TestRigKubernetesPackagesHoldRealPrograms(t *testing.T) {
	r, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	for _, pkg := range rpmtest.Kubernetes(KubernetesVersion, arch, r.places.contents()) {
		for _, file := range pkg.Files {
			if isProgram(file) && file.Source == "" {
				t.Errorf("%s has no real %s", pkg.Name, file.Path)
			}
		}
	}
}
