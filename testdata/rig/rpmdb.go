package rig

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/layers/rpmtest"
)

// basePackages are what the base image claims to have, in Fedora's names.
func basePackages() []rpmtest.Package {
	packages := rpmtest.Base(arch)
	for _, name := range []string{"NetworkManager", "containerd", "nftables", "ostree", "runc", "skopeo"} {
		packages = append(packages, rpmtest.Package{Name: name, Release: "1.fc44"})
	}
	return packages
}

func describeBasePackages(_ places, w io.Writer) error {
	for _, p := range basePackages() {
		fmt.Fprintln(w, p.NEVRA(), p.Provides, p.Requires)
		for _, file := range p.Files {
			fmt.Fprintln(w, file.Path)
		}
	}
	return nil
}

// makeRPMDB writes a tree that holds only the RPM database, where Fedora CoreOS has it.
func makeRPMDB(_ places, out string) error {
	for _, dir := range []string{"usr/share/rpm", "usr/lib/sysimage"} {
		if err := os.MkdirAll(filepath.Join(out, dir), 0o755); err != nil {
			return err
		}
	}
	if err := os.Symlink("../../share/rpm", filepath.Join(out, "usr/lib/sysimage/rpm")); err != nil {
		return err
	}
	return WithT(func(t rpmtest.T) {
		rpmtest.Database(t, filepath.Join(out, "usr/share/rpm/rpmdb.sqlite"), basePackages()...)
	})
}
