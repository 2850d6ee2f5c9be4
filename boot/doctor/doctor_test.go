package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestInstallCommandsNameEachMissingPackageOnce(t *testing.T) {
	got := installCommands([]Tool{
		{Packages: Packages{Debian: "a", Fedora: "b"}},
		{Packages: Packages{Debian: "a", Fedora: "c"}},
		{Packages: Packages{Debian: "d", MacOS: "d"}, Found: true},
	})
	if want := []Install{{"Debian, Ubuntu", "sudo apt install a"}, {"Fedora", "sudo dnf install b c"}}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryToolCanBeHadOnEverySystem(t *testing.T) {
	for arch, target := range targets {
		for _, c := range catalogue(arch, target) {
			for _, system := range systems {
				if system.pick(c.Packages) == "" && c.Advice == "" {
					t.Errorf("%s on %s has neither a package nor advice", c.Name, system.System)
				}
			}
		}
	}
}

func TestAnOldE2fsprogsDoesNotCount(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for version, usable := range map[string]bool{"1.46.5": false, "1.47.0": true, "2.0": true} {
		script := "#!/bin/sh\necho 'e2fsck " + version + " (30-Dec-2021)' >&2\n"
		if err := os.WriteFile(filepath.Join(dir, "e2fsck"), []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
		if _, err := e2fsProgram("e2fsck")(t.Context()); usable != (err == nil) {
			t.Errorf("%s: %v", version, err)
		}
	}
}

func TestWhyEmulated(t *testing.T) {
	device := filepath.Join(t.TempDir(), "kvm")
	want := func(got, part string) {
		t.Helper()
		if !strings.Contains(got, part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
	want(whyEmulated("linux", false, device), "architecture")
	want(whyEmulated("darwin", true, device), "trial guest")
	want(whyEmulated("linux", true, device), "there is no")
	if err := os.WriteFile(device, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	want(whyEmulated("linux", true, device), "opens, but")
}
