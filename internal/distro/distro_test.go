package distro

import (
	"slices"
	"testing"
)

func TestAliasesStartWithTheResolvedPath(t *testing.T) {
	for path, want := range map[string][]string{
		"/opt":           {"/var/opt", "/opt"},
		"/var/opt/a/b":   {"/var/opt/a/b", "/opt/a/b"},
		"/options":       {"/options"},
		"/sbin/ip":       {"/usr/bin/ip", "/bin/ip", "/sbin/ip", "/usr/sbin/ip"},
		"/lib64/libc.so": {"/usr/lib64/libc.so", "/lib64/libc.so"},
	} {
		if got := FCOS.Aliases(path); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestNoLinkLeadsThroughAnother(t *testing.T) {
	for _, link := range FCOS.Links {
		if got := FCOS.Resolve(link.Target); got != link.Target {
			t.Errorf("%s leads to %s, and on to %s", link.Path, link.Target, got)
		}
	}
}

func TestArchNames(t *testing.T) {
	for _, want := range [][3]string{{"x86_64", "amd64", "x86-64"}, {"aarch64", "arm64", "arm64"}} {
		for _, name := range want[:2] {
			arch := ArchNamed(name)
			if got := [3]string{arch.String(), arch.GoName(), arch.SystemdName()}; got != want || !arch.IsKnown() {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
	if ArchNamed("riscv64").IsKnown() || ArchNamed("").IsKnown() {
		t.Error("an unsupported architecture is known")
	}
}
