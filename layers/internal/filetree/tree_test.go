package filetree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
)

func dir(path string) Entry { return Entry{Path: path, Mode: fs.ModeDir | 0o755} }
func link(path, target string) Entry {
	return Entry{Path: path, Mode: fs.ModeSymlink | 0o777, Link: target}
}
func file(path, text string) Entry {
	return Bytes("", diag.Pos{}, path, 0o644, []byte(text)).Entries[0]
}

// fedora has the links of Fedora CoreOS 42 and later.
func fedora() Base {
	b := Base{Entries: map[string]Entry{}, Users: map[string]int{"chrony": 994}, Groups: map[string]int{"chrony": 992}}
	for _, e := range []Entry{
		dir("/usr"), {Path: "/usr/bin", Mode: fs.ModeDir | 0o555},
		dir("/usr/lib"), dir("/etc"), dir("/var"), dir("/run"), dir("/boot"),
		link("/usr/sbin", "bin"), link("/opt", "var/opt"), link("/usr/local", "../var/usrlocal"), link("/home", "var/home"),
		link("/srv", "var/srv"), link("/mnt", "var/mnt"), link("/root", "var/roothome"), link("/media", "run/media"),
		link("/var/run", "../run"), link("/usr/loop", "/usr/loop"), file("/usr/bin/bash", "bash"), file("/etc/hosts", "hosts"),
	} {
		b.Entries[e.Path] = e
	}
	return b
}

// pkg is a package whose files each hold as many x as they are long.
func pkg(name string, entries ...Entry) *Source {
	return &Source{Name: name, Kind: Package, Entries: entries, Walk: func(fn func(string, io.Reader) error) error {
		for _, e := range entries {
			if e.Mode.IsRegular() && e.HardLink == "" {
				if err := fn(e.Path, strings.NewReader(strings.Repeat("x", int(e.Size)))); err != nil {
					return err
				}
			}
		}
		return nil
	}}
}

// walked returns what is not a folder: contents, "-> target" or "= first link".
func walked(t *testing.T, l *Layer) map[string]string {
	t.Helper()
	got := map[string]string{}
	err := l.Walk(t.Context(), All, func(e Entry, body io.Reader) error {
		switch {
		case e.IsSymlink():
			got[e.Path] = "-> " + e.Link
		case e.HardLink != "":
			got[e.Path] = "= " + e.HardLink
		case body != nil:
			text, err := io.ReadAll(body)
			got[e.Path] = string(text)
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestPlacement(t *testing.T) {
	const conf = "/usr/lib/tmpfiles.d/zz-imgforge-l.conf"
	owned := func(e Entry, owner string) Entry { e.User, e.Group = owner, owner; return e }
	second := func(e Entry, first string) Entry { e.HardLink = first; return e }
	type files = map[string]string
	for name, tc := range map[string]struct {
		entries []Entry
		want    files
	}{
		"merged usr": {[]Entry{file("/sbin/a", "x"), file("/usr/sbin/b", "x"),
			dir("/usr/sbin"), dir("/lib64"), file("/lib64/c", "x")},
			files{"/usr/bin/a": "x", "/usr/bin/b": "x", "/usr/lib64/c": "x"}},
		"link to itself": {[]Entry{file("/usr/bin/ip", "x"), link("/usr/sbin/ip", "../bin/ip"), link("/bin/ip", "/usr/bin/ip")},
			files{"/usr/bin/ip": "x"}},
		"usr/etc":     {[]Entry{file("/usr/etc/a", "x")}, files{"/etc/a": "x"}},
		"CNI plugins": {[]Entry{dir("/opt/cni/bin"), file("/opt/cni/bin/bridge", "x")}, files{"/usr/libexec/cni/bridge": "x"}},
		"own networks": {[]Entry{file("/etc/cni/net.d/100-crio-bridge.conflist", "x"),
			file("/etc/cni/net.d/200-loopback.conflist", "x"), file("/etc/cni/net.d/00-multus.conf", "x")},
			files{"/etc/cni/net.d/00-multus.conf": "x"}},
		"opt": {[]Entry{dir("/opt"), file("/opt/v/bin/a", "x"),
			link("/opt/v/a", "bin/a"), link("/opt/v/sh", "../../../usr/bin/bash")},
			files{"/usr/lib/opt/v/bin/a": "x", "/usr/lib/opt/v/a": "-> bin/a",
				"/usr/lib/opt/v/sh": "-> /usr/bin/bash", conf: "L /var/opt/v - - - - /usr/lib/opt/v\n"}},
		"var/opt": {[]Entry{dir("/var/opt"), owned(dir("/var/opt/v"), "kube"), file("/var/opt/v/seed", "x")},
			files{"/usr/lib/opt/v/seed": "x",
				conf: "C /var/opt/v/seed 0644 root root - /usr/lib/opt/v/seed\nd /opt/v 0755 kube kube -\n"}},
		"opt beside var/opt": {[]Entry{dir("/opt/v"), file("/opt/v/bin/a", "x"), dir("/var/opt/v/data"), file("/opt/w/a", "x")},
			files{"/usr/lib/opt/v/bin/a": "x", "/usr/lib/opt/w/a": "x",
				conf: "L /var/opt/v/bin - - - - /usr/lib/opt/v/bin\n" +
					"L /var/opt/w - - - - /usr/lib/opt/w\nd /var/opt/v/data 0755 root root -\n"}},
		"an account's empty folder in opt": {[]Entry{file("/opt/v/a", "x"), owned(dir("/opt/v/log"), "kube")},
			files{"/usr/lib/opt/v/a": "x", conf: "L /var/opt/v/a - - - - /usr/lib/opt/v/a\nd /opt/v/log 0755 kube kube -\n"}},
		"an account's files that all may read": {[]Entry{owned(dir("/opt/v"), "kube"), owned(file("/opt/v/a", "x"), "kube")},
			files{"/usr/lib/opt/v/a": "x", conf: "L /var/opt/v - - - - /usr/lib/opt/v\n"}},
		"opt/cni stays a folder": {[]Entry{dir("/opt/cni"), file("/opt/cni/a", "x")},
			files{"/usr/lib/opt/cni/a": "x",
				conf: "L /var/opt/cni/a - - - - /usr/lib/opt/cni/a\nd /var/opt/cni 0755 root root -\n"}},
		"usr/local": {[]Entry{file("/usr/local/bin/a", "x")},
			files{"/usr/usrlocal/bin/a": "x", "/usr/lib/usrlocal": "-> ../usrlocal",
				conf: "L /var/usrlocal/bin/a - - - - /usr/lib/usrlocal/bin/a\n"}},
		"an account's own, where the initramfs looks": {
			[]Entry{owned(dir("/srv/a"), "kube"), owned(file("/home/a/b c", "x"), "kube"), owned(dir("/usr/local/a"), "kube")},
			files{"/usr/share/factory/var/home/a/b c": "x",
				conf: `C "/home/a/b c" 0644 kube kube - /usr/share/factory/var/home/a/b\x20c` +
					"\nd /srv/a 0755 kube kube -\nd /usr/local/a 0755 kube kube -\n"}},
		"var": {[]Entry{dir("/var"), owned(dir("/var/lib/a"), "kube"),
			file("/var/lib/a/seed", "x"), link("/var/lib/b", "a"), dir("/var/run/a")},
			files{"/usr/share/factory/var/lib/a/seed": "x",
				conf: "C /var/lib/a/seed 0644 root root -\nL /var/lib/b - - - - a\n" +
					"d /run/a 0755 root root -\nd /var/lib/a 0755 kube kube -\n"}},
		"home": {[]Entry{file("/home/core/a", "x")},
			files{"/usr/share/factory/var/home/core/a": "x", conf: "C /var/home/core/a 0644 root root -\n"}},
		"late owner": {[]Entry{owned(file("/etc/a", "x"), "kube")},
			files{"/etc/a": "x", conf: "z /etc/a 0644 kube kube -\n"}},
		"same as the base": {[]Entry{file("/etc/hosts", "hosts"), dir("/boot")}, files{}},
		"hard links": {[]Entry{file("/usr/bin/b", "x"), second(file("/sbin/a", "x"), "/usr/bin/b")},
			files{"/usr/bin/b": "x", "/usr/bin/a": "= /usr/bin/b"}},
		"hard link to a dropped file": {[]Entry{file("/etc/cni/net.d/bridge", "x"),
			second(file("/usr/share/a", "x"), "/etc/cni/net.d/bridge")},
			files{"/usr/share/a": "x"}},
	} {
		t.Run(name, func(t *testing.T) {
			tree := New(fedora())
			layer := tree.Add("l", pkg("p", tc.entries...))
			if err := tree.Err(); err != nil {
				t.Fatal(err)
			}
			if got := walked(t, layer); !maps.Equal(got, tc.want) {
				t.Errorf("got  %q\nwant %q", got, tc.want)
			}
			for _, e := range layer.Entries() {
				if resolved, _ := tree.base.Resolve(e.Path); resolved != e.Path {
					t.Errorf("%s would replace a link of the base", e.Path)
				}
			}
		})
	}
}

func TestOwnTmpfilesAreOverriddenOnlyIfTheyWouldStopTheBoot(t *testing.T) {
	for line, want := range map[string]string{
		"d /var/opt/a 0750 kube kube 1d":     "d /opt/a 0750 kube kube 1d",
		"  Z\t/var/srv/a - - :kube":          "  Z\t/srv/a - - :kube",
		`d "/var/home/a b" 0700 kube`:        `d "/home/a b" 0700 kube`,
		"C /var/srv/a - kube":                "C /srv/a - kube - - /usr/share/factory/var/srv/a",
		"C /var/srv/a - kube - - /usr/a":     "C /srv/a - kube - - /usr/a",
		"d /var/srv/a 0750 root 12":          "",
		"d /var/lib/a 0750 kube kube":        "",
		"d /var/srvx 0750 kube kube":         "",
		"# d /var/srv/a 0750 kube kube":      "",
		"f /var/srv/a - - - - it's kube a b": "",
	} {
		tree := New(fedora())
		got := walked(t, tree.Add("l", Generated("/lib/tmpfiles.d/a.conf", 0o644, line)))
		if tree.Err() != nil || got["/etc/tmpfiles.d/a.conf"] != want || got["/usr/lib/tmpfiles.d/a.conf"] != line {
			t.Errorf("%s: got %q, %v", line, got, tree.Err())
		}
	}
}

func TestUsersOwnBridgeStays(t *testing.T) {
	const name = "/etc/cni/net.d/10-bridge.conflist"
	if got := walked(t, New(fedora()).Add("l", Generated(name, 0o644, "{}"))); got[name] != "{}" {
		t.Errorf("got %q", got)
	}
}

func TestOwnersAndFolderModes(t *testing.T) {
	tool := file("/usr/bin/tool", "x")
	tool.User, tool.Group = "chrony", "chrony"
	tree := New(fedora())
	first := tree.Add("a", pkg("a", tool, file("/etc/private/a", "x"), dir("/usr/bin")))
	tree.Add("b", pkg("b", Entry{Path: "/etc/private", Mode: fs.ModeDir | 0o700}))
	got := map[string][3]int{}
	for _, e := range first.Entries() {
		got[e.Path] = [3]int{int(e.Permissions()), e.UID, e.GID}
	}
	want := map[string][3]int{"/etc": {0o755}, "/etc/private": {0o700}, "/etc/private/a": {0o644},
		"/usr": {0o755}, "/usr/bin": {0o555}, "/usr/bin/tool": {0o644, 994, 992}}
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestMoves(t *testing.T) {
	source := pkg("p", file("/usr/sbin/a", "x"), file("/opt/cni/bin/b", "x"), dir("/var/lib/c"))
	got := New(fedora()).Add("l", source).Moves(source)
	if want := map[string]string{"/opt/cni/bin/b": "/usr/libexec/cni/b", "/var/lib/c": ""}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	late := file("/usr/bin/a", "x")
	late.Group, late.Mode = "kube", 0o640
	setuid := Entry{Path: "/opt/v/a", Mode: fs.ModeSetuid | 0o755, User: "kube"}
	forged := dir("/var/a")
	forged.User = "root root -\nw /etc/shadow"
	media := dir("/var/media/a")
	media.User = "kube"
	for want, sources := range map[string][]*Source{
		`"/var/media/a" must belong to root`: {pkg("p", media)},
		"names /var/media/a, which must belong to root": {Generated("/usr/lib/tmpfiles.d/a.conf",
			0o644, "d /var/media/a - kube")},
		"only one of them keeps data in /var/opt/v": {pkg("p", file("/opt/v/a", "1")),
			pkg("q", dir("/var/opt/v/data"))},
		"write /srv for /var/srv": {Generated("/etc/tmpfiles.d/a.conf",
			0o644, "d /var/srv/a - kube")},
		"/usr/bin/a has two owners: p and q": {pkg("p", file("/usr/bin/a", "1")),
			pkg("q", file("/sbin/a", "2"))},
		"/usr/libexec/cni/a has two owners": {pkg("p", file("/opt/cni/bin/a", "1")),
			pkg("q", file("/usr/libexec/cni/a", "2"))},
		"/usr/x has two owners": {pkg("p", file("/usr/x/a", "1")),
			pkg("q", link("/usr/x", "/etc"))},
		"/var/lib/a has two owners": {pkg("p", link("/var/lib/a", "b")),
			pkg("q", dir("/var/lib/a"))},
		"needs /usr/x to be a folder, but it is a file or link from p": {pkg("p", link("/usr/x", "/etc")),
			pkg("q", file("/usr/x/a", "1"))},
		"it is a file or link from the base image":             {pkg("p", file("/usr/bin/bash/a", "1"))},
		"the base image already has a different /usr/bin/bash": {pkg("p", file("/bin/bash", "other"))},
		"`overwrite: true`":         {pkg("p", file("/etc/hosts", "other"))},
		`has ".." in it`:            {pkg("p", file("/usr/../etc/a", "1"))},
		"not an absolute path":      {pkg("p", file("usr/a", "1"))},
		"not printable UTF-8":       {pkg("p", file("/usr/\xff", "1"))},
		"deletes a file":            {pkg("p", file("/usr/bin/.wh.bash", ""))},
		"device, pipe or socket":    {pkg("p", Entry{Path: "/usr/a", Mode: fs.ModeNamedPipe})},
		`"/boot/a" is outside /usr`: {pkg("p", file("/boot/a", "1"))},
		`"/run/a" is outside /usr`:  {pkg("p", file("/run/a", "1"))},
		"loop of links":             {pkg("p", file("/usr/loop/a", "1"))},
		`belongs to "root:kube"`:    {pkg("p", late)},
		`belongs to "kube:root"`:    {pkg("p", setuid)},
		`/var/a belongs to`:         {pkg("p", forged)},
	} {
		tree := New(fedora())
		for _, source := range sources {
			tree.Add(source.Name, source)
		}
		if list, _ := errors.AsType[diag.List](tree.Err()); len(list) != 1 || !strings.Contains(list.Error(), want) {
			t.Errorf("want %q, got %v", want, tree.Err())
		}
	}
}

func TestLayersDoNotDependOnEachOther(t *testing.T) {
	shared := func() *Source { return pkg("shared", file("/usr/share/licenses/GPL", "x"), file("/usr/bin/a", "xx")) }
	alone := New(fedora()).Add("l", shared())
	tree := New(fedora())
	tree.Add("before", pkg("before", file("/usr/share/licenses/GPL", "x")))
	after := tree.Add("l", shared())
	if tree.Err() != nil || alone.Fingerprint() != after.Fingerprint() || len(walked(t, after)) != 2 {
		t.Errorf("the layer differs after another: %v, %q", tree.Err(), walked(t, after))
	}
	changed := shared()
	changed.Entries[1].Mode = 0o755
	if New(fedora()).Add("l", changed).Fingerprint() == alone.Fingerprint() {
		t.Error("a changed mode left the fingerprint as it was")
	}
}

func drain(ctx context.Context, source *Source) error {
	return New(fedora()).Add("l", source).Walk(ctx, All, func(_ Entry, body io.Reader) (err error) {
		if body != nil {
			_, err = io.Copy(io.Discard, body)
		}
		return err
	})
}

func TestWalkChecksContents(t *testing.T) {
	grown, hollow := Generated("/usr/a", 0o644, "four"), Generated("/usr/a", 0o644, "four")
	grown.Entries[0].Size = 3
	hollow.Walk = func(func(string, io.Reader) error) error { return nil }
	for want, source := range map[string]*Source{"changed while": grown, "does not hold it": hollow} {
		if err := drain(t.Context(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := drain(ctx, Generated("/usr/a", 0o644, "x")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancel", err)
	}
}

// FuzzAdd checks that whatever is accepted lands in /usr or /etc, behind no link.
func FuzzAdd(f *testing.F) {
	for _, seed := range []string{"/sbin/a", "/opt", "/opt/cni/bin",
		"/usr/etc/../x", "/var/run/a", "//usr/./local/a/", "/", "/usr/etc"} {
		f.Add(seed, "../x", uint8(len(seed)))
	}
	f.Fuzz(func(t *testing.T, path, target string, kind uint8) {
		tree := New(fedora())
		layer := tree.Add("l", pkg("p", []Entry{file(path, "x"), dir(path), link(path, target)}[kind%3]))
		if tree.Err() != nil {
			return
		}
		walked(t, layer)
		for _, e := range layer.Entries() {
			resolved, _ := tree.base.Resolve(e.Path)
			if resolved != e.Path ||
				!slices.ContainsFunc([]string{"/usr", "/etc"}, func(dir string) bool { return distro.Under(e.Path, dir) }) {
				t.Errorf("%q put %q in the layer", path, e.Path)
			}
		}
	})
}

// Locking asks this of each file that a package shares with the base.
func TestConflictsAreFoundWithoutContents(t *testing.T) {
	const name = "/usr/lib/tmpfiles.d/nfs.conf"
	base := fedora()
	base.Entries[name] = file(name, "the base's")
	tree := New(base)
	tree.Add("l", &Source{Kind: Package, Entries: []Entry{file(name, "other")}})
	if err := tree.Err(); err == nil || !strings.Contains(err.Error(), "already has a different "+name) {
		t.Errorf("got %v", err)
	}
}

// An alternative such as /usr/local/cuda is a link in one of imgforge's own layers.
func TestOwnLayersLinesAreWhereTmpfilesLooks(t *testing.T) {
	got := walked(t, New(fedora()).Add("imgforge/scriptlets", Symlink("/usr/local/cuda", "/etc/alternatives/cuda")))
	const want = "L /var/usrlocal/cuda - - - - /usr/lib/usrlocal/cuda\n"
	if got["/usr/lib/tmpfiles.d/zz-imgforge-imgforge+scriptlets.conf"] != want {
		t.Errorf("got %q", got)
	}
}
