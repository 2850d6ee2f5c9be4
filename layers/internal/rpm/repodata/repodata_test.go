package repodata_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm/repodata"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

var packages = []rpmtest.Package{
	{
		Name: "a", Epoch: "2", Requires: []string{"(b >= 1 with b < 2)", "c <= 1:2-3"},
		Conflicts: []string{"d"}, Obsoletes: []string{"e < 1"},
		Files: []rpmtest.File{{Path: "/usr/bin/a"}, {Path: "/usr/share/a&b"}},
	},
	{Name: "arm", Arch: "aarch64"},
	{Name: "b", Arch: "noarch"},
}

func content(t testing.TB, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func checkRepo(t *testing.T, write func(rpmtest.T, string, rpmtest.RepoOptions, ...rpmtest.Package)) {
	for _, compression := range []string{"gz", "xz", "zst"} {
		dir := t.TempDir()
		write(t, dir, rpmtest.RepoOptions{Compression: compression}, packages...)
		index, err := repodata.ParseIndex("repomd.xml", bytes.NewReader(content(t, dir, "repodata/repomd.xml")))
		if err != nil {
			t.Fatal(err)
		}
		primary := content(t, dir, index.Primary.Location)
		if !strings.HasSuffix(index.Primary.Location, compression) ||
			!index.Primary.Checksum.Matches(primary) || index.Primary.Size != int64(len(primary)) {
			t.Errorf("index: %+v", index)
		}
		got, err := repodata.ReadPrimary("primary", bytes.NewReader(primary), "x86_64")
		if err != nil || len(got) != 2 {
			t.Fatalf("%d packages, %v", len(got), err)
		}
		a, want := got[0], rpmtest.Describe(t, packages[0])
		if file := content(t, dir, a.Location); a.NEVRA() != want.NEVRA() ||
			a.License != "MIT" || !a.Checksum.Matches(file) || a.Size != int64(len(file)) ||
			!slices.Equal(a.Requires, want.Requires) || !slices.Equal(a.Conflicts, want.Conflicts) ||
			!slices.Equal(a.Obsoletes, want.Obsoletes) ||
			!slices.Equal(a.Files, []string{"/usr/bin/a"}) {
			t.Errorf("%s: %+v", compression, a)
		}
		found, err := repodata.FindFiles("filelists",
			bytes.NewReader(content(t, dir, index.Filelists.Location)), []string{"/usr/share/a&b", "/absent"})
		if err != nil || len(found) != 1 || !slices.Equal(found["/usr/share/a&b"], []string{a.Checksum.Hex}) {
			t.Errorf("files: %v, %v", found, err)
		}
	}
}

func TestRepository(t *testing.T) { checkRepo(t, rpmtest.Repo) }

func TestMetalink(t *testing.T) {
	dir := t.TempDir()
	rpmtest.Repo(t, dir, rpmtest.RepoOptions{})
	m, err := repodata.ParseMetalink("metalink",
		bytes.NewReader(rpmtest.Metalink(t, dir, "http://a.example",
			"rsync://b.example", "https://d.example/x", "https://c.example")))
	if err != nil || !slices.Equal(m.Mirrors, []string{"https://d.example/x/", "https://c.example/", "http://a.example/"}) {
		t.Fatalf("%+v, %v", m, err)
	}
	if !m.Matches(content(t, dir, "repodata/repomd.xml")) || m.Matches([]byte("stale")) {
		t.Error("it vouches for the wrong repomd.xml")
	}
	if _, err := repodata.ParseMetalink("metalink", bytes.NewReader(rpmtest.Metalink(t, dir))); err == nil {
		t.Error("accepted a metalink without mirrors")
	}
}

const onePackage = `<metadata>
<package><name>a</name><arch>noarch</arch><version ver="1" rel="1"/><location href="a.rpm"/><size package="1"/>
<checksum type="sha">da39a3ee5e6b4b0d3255bfef95601890afd80709</checksum>
<format><requires><entry name="b" flags="GE" ver="1"/></requires></format></package></metadata>`

func TestBadPrimary(t *testing.T) {
	change := func(from, to string) string { return strings.Replace(onePackage, from, to, 1) }
	packed := string(rpmtest.Compress(t, "gz", []byte(onePackage)))
	for _, c := range [][2]string{
		{"<html>Not found</html>", "primary:1: error: bad repository metadata: it starts with <html>"},
		{"", "ends early"},
		{change("</metadata>", ""), "ends early"},
		{packed[:len(packed)-4], "ends early"},
		{change("a.rpm", "../a.rpm"), "not inside the repository"},
		{change("a.rpm", "file:///etc/passwd"), "not inside the repository"},
		{change(`href=`, `xml:base="file:///etc/" href=`), "not an http or https URL"},
		{change(">a<", ">../a<"), "not the name of a package"},
		{change("da39", "da"), "no valid checksum"},
		{change("GE", "XX"), "primary:4: "},
		{change(`package="1"`, `package="-1"`), "not a size"},
		{"<metadata>" + strings.Repeat("<a>", 99), "nest too deeply"},
		{"<metadata>" + strings.Repeat(" ", 9<<20), "bomb"},
		{string(rpmtest.Compress(t, "zst", []byte("<metadata>"+strings.Repeat("<a/>"+strings.Repeat(" ", 1<<20), 48)))), "bomb"},
	} {
		if _, err := repodata.ReadPrimary("primary", strings.NewReader(c[0]), "x86_64"); !errors.As(err, new(diag.List)) ||
			!strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want %q", err, c[1])
		}
	}
	if _, err := repodata.ReadPrimary("primary", iotest.ErrReader(io.ErrClosedPipe),
		"x86_64"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gives %v", err)
	}
}

func FuzzDocuments(f *testing.F) {
	dir := f.TempDir()
	rpmtest.Repo(f, dir, rpmtest.RepoOptions{})
	f.Add([]byte(onePackage))
	f.Add(rpmtest.Compress(f, "zst", []byte(onePackage)))
	f.Add(content(f, dir, "repodata/repomd.xml"))
	f.Add(rpmtest.Metalink(f, dir, "https://a.example"))
	f.Add([]byte(`<filelists><package pkgid="1"><file>/a</file></package></filelists>`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, errIndex := repodata.ParseIndex("f", bytes.NewReader(data))
		_, errMetalink := repodata.ParseMetalink("f", bytes.NewReader(data))
		_, errFiles := repodata.FindFiles("f", bytes.NewReader(data), []string{"/a"})
		packages, errPrimary := repodata.ReadPrimary("f", bytes.NewReader(data), "x86_64")
		for _, err := range []error{errIndex, errMetalink, errFiles, errPrimary} {
			if err != nil && !errors.As(err, new(diag.List)) {
				t.Errorf("not blamed on the input: %v", err)
			}
		}
		for _, p := range packages {
			if !filepath.IsLocal(p.Location) || !p.Checksum.Valid() {
				t.Errorf("accepted %+v", p)
			}
		}
	})
}
