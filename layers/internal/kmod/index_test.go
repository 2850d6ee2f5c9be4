package kmod

import (
	"bytes"
	"io/fs"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/kmod/kmodtest"
)

const release = "6.1.0"

func read(t testing.TB, path string, m kmodtest.Module) *Module {
	t.Helper()
	m.Release = release
	module, err := ReadModule(path, bytes.NewReader(m.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func indexOver(base map[string]string, added ...*Module) (map[string][]byte, error) {
	return Index(func(name string) ([]byte, error) {
		if text, ok := base[name]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	}, added)
}

func TestReplacingAModuleOfTheBase(t *testing.T) {
	base := map[string]string{
		"modules.dep": "kernel/top.ko: kernel/nic.ko\nkernel/nic.ko:\n", "modules.alias": "alias old nic\nalias kept top\n",
		"modules.softdep": "softdep nic pre: old\n",
	}
	files, err := indexOver(base,
		read(t, "updates/nic.ko", kmodtest.Module{Imports: []string{"shim"}, Info: []string{"alias=new"}}),
		read(t, "extra/nic.ko", kmodtest.Module{}),
		read(t, "extra/compat.ko", kmodtest.Module{Exports: []string{"shim"}}))
	if err != nil {
		t.Fatal(err)
	}
	if got := string(files["modules.dep"]); got != "kernel/top.ko: updates/nic.ko extra/compat.ko\n"+
		"updates/nic.ko: extra/compat.ko\nextra/compat.ko:\n" {
		t.Errorf("modules.dep is %q", got)
	}
	got := string(files["modules.alias"]) + string(files["modules.softdep"])
	if strings.Contains(got, "old") || !strings.Contains(got, "alias kept top\nalias new nic\n") {
		t.Errorf("the aliases are %q", got)
	}
}

func TestIndexRefusals(t *testing.T) {
	empty := map[string]string{"modules.dep": ""}
	for want, added := range map[string][]*Module{
		"a/x-y.ko and b/x_y.ko.xz are both the module x_y": {read(t, "a/x-y.ko", kmodtest.Module{}),
			read(t, "b/x_y.ko.xz", kmodtest.Module{})},
		"a.ko depends on itself": {
			read(t, "a.ko", kmodtest.Module{Exports: []string{"a"}, Imports: []string{"b"}}),
			read(t, "b.ko", kmodtest.Module{Exports: []string{"b"}, Imports: []string{"a"}}),
		},
	} {
		if _, err := indexOver(empty, added...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := indexOver(nil, read(t, "a.ko", kmodtest.Module{})); err == nil {
		t.Error("a base without an index would have lost all its own modules")
	}
	forged := kmodtest.Module{Release: release, Info: []string{"alias=x a\nalias y"}}
	if _, err := ReadModule("a.ko", bytes.NewReader(forged.Bytes())); err == nil {
		t.Error("an alias of two lines was accepted")
	}
}

func FuzzReadModule(f *testing.F) {
	f.Add(kmodtest.Module{Release: release, Info: []string{"alias=a[0-1]", "alias=char-major-1-2"},
		Exports: []string{"b"}, Imports: []string{"c"}}.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := ReadModule("a.ko", bytes.NewReader(data)); err == nil {
			if _, err := indexOver(map[string]string{"modules.dep": ""}, m); err != nil {
				t.Error(err)
			}
		}
	})
}
