package rpmtest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/imgforge/imgforge/internal/decompress"
)

// DatabaseDir is where Fedora CoreOS keeps rpmdb.sqlite.
const DatabaseDir = "/usr/share/rpm"

// RealRepo does what Repo does, with the real rpmbuild, rpmsign and createrepo_c.
func RealRepo(t T, dir string, o RepoOptions, packages ...Package) {
	t.Helper()
	files := build(t, dir, packages)
	if o.Key != nil && len(files) > 0 {
		sign(t, o.Key, files)
	}
	compression := cmp.Or(o.Compression, "gz")
	if compression == "zst" { // which createrepo_c has only since 1.0
		compression = "gz"
	}
	must(t, os.MkdirAll(dir, 0o755))
	run(t, exec.Command("createrepo_c", "--quiet", "--no-database", "--general-compress-type", compression, dir))
	if o.Compression == "zst" {
		recompress(t, dir)
	}
	signIndex(t, dir, o.Key)
}

func recompress(t T, dir string) {
	indexPath := filepath.Join(dir, "repodata/repomd.xml")
	index := string(File{Source: indexPath}.content(t))
	paths, err := filepath.Glob(filepath.Join(dir, "repodata/*.xml.gz"))
	must(t, err)
	for _, path := range paths {
		old := File{Source: path}.content(t)
		r, err := decompress.NewReader(bytes.NewReader(old))
		must(t, err)
		var packed bytes.Buffer
		w, err := zstd.NewWriter(&packed)
		must(t, err)
		_, err = w.ReadFrom(r)
		must(t, cmp.Or(err, w.Close(), r.Close(), os.Remove(path)))
		rename := strings.NewReplacer(digest(old), digest(packed.Bytes()), ".xml.gz", ".xml.zst",
			fmt.Sprintf("<size>%d<", len(old)), fmt.Sprintf("<size>%d<", packed.Len()))
		write(t, rename.Replace(path), packed.Bytes())
		index = rename.Replace(index)
	}
	write(t, indexPath, []byte(index))
}

// RealRoot has rpm install the packages in dir, without their scriptlets, among
// the top-level links of Fedora CoreOS. The rpmdb is in DatabaseDir.
func RealRoot(t T, dir string, packages ...Package) {
	t.Helper()
	for _, name := range []string{"etc", "usr/bin", "usr/lib/sysimage", "usr/lib64", "var"} {
		must(t, os.MkdirAll(filepath.Join(dir, name), 0o755))
	}
	for name, target := range map[string]string{
		"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64", "usr/sbin": "bin",
		"opt": "var/opt", "usr/local": "../var/usrlocal", "usr/lib/sysimage/rpm": "../../share/rpm",
	} {
		if err := os.Symlink(target, filepath.Join(dir, name)); !os.IsExist(err) {
			must(t, err)
		}
	}
	options := []string{"--install", "--nodeps", "--noscripts", "--notriggers", "--ignorearch"}
	run(t, Command(dir, append(options, build(t, t.TempDir(), packages)...)...))
	for _, name := range []string{".rpm.lock", "rpmdb.sqlite-shm", "rpmdb.sqlite-wal"} {
		must(t, os.RemoveAll(filepath.Join(dir, DatabaseDir, name)))
	}
}

// Command returns a call of the real rpm on the tree at root, an absolute path.
func Command(root string, args ...string) *exec.Cmd {
	args = append([]string{"rpm", "--root", root, "--dbpath", DatabaseDir}, args...)
	if os.Geteuid() != 0 { // rpm calls chroot
		args = append([]string{"unshare", "--map-root-user"}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

func run(t T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("rpmtest: %s: %v\n%s", cmd, err, out)
	}
}

func build(t T, dir string, packages []Package) (files []string) {
	t.Helper()
	dir, err := filepath.Abs(dir)
	must(t, err)
	for _, p := range packages {
		p, top := p.withDefaults(), t.TempDir()
		stage(t, filepath.Join(top, "stage"), p)
		write(t, filepath.Join(top, "package.spec"), spec(p))
		cmd := exec.Command("rpmbuild", "-bb", "--quiet", "--nodeps",
			"--target", p.Arch+"-linux", filepath.Join(top, "package.spec"))
		for _, macro := range append([]string{
			"_topdir " + top, "_tmppath " + top, "_rpmdir " + dir, "_build_name_fmt " + p.Location(),
			"_binary_payload w1.zstdio", "__os_install_post %{nil}", "_build_id_links none", "_buildhost example.com",
			"_binaries_in_noarch_packages_terminate_build 0",
			"use_source_date_epoch_as_buildtime 1", "clamp_mtime_to_source_date_epoch 1",
		}, p.Macros...) {
			cmd.Args = append(cmd.Args, "--define", macro)
		}
		cmd.Env = append(os.Environ(), "HOME="+top, fmt.Sprint("SOURCE_DATE_EPOCH=", BuildTime))
		run(t, cmd)
		must(t, os.RemoveAll(top))
		files = append(files, filepath.Join(dir, p.Location()))
	}
	return files
}

func stage(t T, root string, p Package) {
	must(t, os.MkdirAll(root, 0o755))
	for _, f := range p.Files {
		path := filepath.Join(root, f.Path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case f.Mode.IsDir():
			must(t, os.MkdirAll(path, 0o755))
		case f.Link != "":
			must(t, os.Symlink(f.Link, path))
		case f.HardLink == "":
			write(t, path, f.content(t))
		}
	}
	for _, f := range p.Files {
		if f.HardLink != "" {
			must(t, os.Link(filepath.Join(root, f.HardLink), filepath.Join(root, f.Path)))
		}
	}
}

func spec(p Package) []byte {
	var s bytes.Buffer
	fmt.Fprintf(&s, "Name: %s\nVersion: %s\nRelease: %s\nLicense: %s\nSummary: A test package\nAutoReqProv: no\n",
		p.Name, p.Version, p.Release, p.License)
	list := func(tag string, values ...string) {
		for _, value := range values {
			fmt.Fprintf(&s, "%s: %s\n", tag, value)
		}
	}
	list("Epoch", strings.Fields(p.Epoch)...)
	list("Provides", p.Provides...)
	list("Requires", p.Requires...)
	list("Conflicts", p.Conflicts...)
	list("Obsoletes", p.Obsoletes...)
	s.WriteString("%description\nA test package.\n%install\n" +
		"mkdir -p %{buildroot}\ncp -al %{_topdir}/stage/. %{buildroot}\n%files\n")
	for _, f := range p.Files {
		s.WriteString(specLine(f))
	}
	for _, line := range slices.Sorted(maps.Keys(p.Scripts)) {
		fmt.Fprintf(&s, "%%%s\n%s\n", line, strings.ReplaceAll(p.Scripts[line], "%", "%%"))
	}
	return s.Bytes()
}

func specLine(f File) string {
	mode := fmt.Sprintf("%04o", f.unixMode()&0o7777)
	if f.Link != "" {
		mode = "-"
	}
	words := []string{fmt.Sprintf("%%attr(%s,%s,%s)", mode, f.Owner, f.Group)}
	for word, set := range map[string]bool{
		"%dir": f.Mode.IsDir(), "%config(noreplace)": f.Config, "%ghost": f.Ghost,
		"%doc": f.Doc, "%caps(" + f.Caps + ")": f.Caps != "",
	} {
		if set {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ") + ` "` + f.Path + "\"\n"
}

func sign(t T, key *Key, files []string) {
	t.Helper()
	home, err := os.MkdirTemp("", "gpg") // short enough for the agent's socket
	must(t, err)
	defer os.RemoveAll(home)
	defer exec.Command("gpgconf", "--homedir", home, "--kill", "gpg-agent").Run()
	var private bytes.Buffer
	must(t, key.Entity.SerializePrivateWithoutSigning(&private, nil))
	load := exec.Command("gpg", "--homedir", home, "--batch", "--import")
	load.Stdin = &private
	run(t, load)
	gpg, err := exec.LookPath("gpg")
	must(t, err)
	run(t, exec.Command("rpmsign", append([]string{
		"--addsign", "--define", "__gpg " + gpg, "--define", "_gpg_path " + home, "--define", "_gpg_name " + key.Fingerprint(),
	}, files...)...))
}
