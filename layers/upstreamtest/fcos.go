package upstreamtest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/ulikunitz/xz"

	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

// The addresses are spelled out, so that tests notice a change in the product's.
const (
	builds  = "https://builds.coreos.fedoraproject.org"
	osImage = "quay.io/fedora/fedora-coreos"

	// StreamURL is the stable stream.
	StreamURL = builds + "/streams/stable.json"
	// IndexURL is its releases.json.
	IndexURL = builds + "/prod/streams/stable/releases.json"
	// SignaturesURL is the folder of the OS image's signatures.
	SignaturesURL = builds + "/prod/signatures/oci/fedora/"
)

var artifactNames = []string{
	"metal/4k.raw.xz/disk", "metal/iso/disk", "metal/pxe/initramfs", "metal/pxe/kernel",
	"metal/pxe/rootfs", "metal/raw.xz/disk", "qemu/qcow2.xz/disk",
}

type indexEntry struct {
	Version  string              `json:"version"`
	Metadata string              `json:"metadata"`
	Images   []map[string]string `json:"oci-images"`
}

type object = map[string]any

// AddRelease makes a signed release the newest of the stable stream.
func (u *Upstream) AddRelease(version string, base v1.Image) {
	u.Publish(StreamURL, u.addRelease(version, "stable", base, u.Artifacts))
}

// AddReleaseToPin adds a signed release that a project gets only by naming it in os.release: the stream's newest stays
// as it is. Its disks and boot files hold a line of text.
func (u *Upstream) AddReleaseToPin(version string, base v1.Image) {
	u.addRelease(version, version, base, nil)
}

// addRelease publishes a release and lists it in the index. It returns the metadata of a stream whose newest it is.
func (u *Upstream) addRelease(version, tag string, base v1.Image, artifacts map[string]string) (stream []byte) {
	folder := fmt.Sprintf("%s/prod/streams/stable/builds/%s/", builds, version)
	formats := map[string]map[string]object{"metal": {}, "qemu": {}}
	for _, name := range artifactNames {
		content := []byte(name + " of " + version + "\n")
		if file := artifacts[name]; file != "" {
			content = must(os.ReadFile(file))
		}
		parts := strings.Split(name, "/")
		url := fmt.Sprintf("%s%s/%s-%s.%s", folder, u.Arch, parts[0], parts[2], parts[1])
		u.Publish(url, content)
		u.Publish(url+".sig", u.OSKey.Sign(u.t, content))
		if formats[parts[0]][parts[1]] == nil {
			formats[parts[0]][parts[1]] = object{}
		}
		leaf := object{"location": url, "signature": url + ".sig", "sha256": fmt.Sprintf("%x", sha256.Sum256(content))}
		if plain, err := xz.NewReader(bytes.NewReader(content)); err == nil && u.HashUncompressed {
			hash := sha256.New()
			must(io.Copy(hash, plain))
			leaf["uncompressed-sha256"] = fmt.Sprintf("%x", hash.Sum(nil))
		}
		formats[parts[0]][parts[1]][parts[2]] = leaf
	}
	current, media := object{}, object{}
	for platform := range formats {
		current[platform], media[platform] = object{"release": version,
			"formats": formats[platform]}, object{"artifacts": formats[platform]}
	}
	digest := u.AddImage(osImage+":"+tag, base)
	u.SignImage(digest, digest, u.OSKey)
	u.releases = append(u.releases, indexEntry{version, folder + "release.json", []map[string]string{
		{"architecture": u.Arch, "image": osImage + ":stable", "digest-ref": osImage + "@" + digest},
	}})
	u.Publish(folder+"release.json",
		must(json.Marshal(object{"stream": "stable", "release": version,
			"architectures": object{u.Arch: object{"media": media}}})))
	u.Publish(IndexURL, must(json.Marshal(object{"releases": u.releases})))
	return must(json.Marshal(object{"stream": "stable", "architectures": object{u.Arch: object{"artifacts": current}}}))
}

// SignImage publishes, as the signature of the OS image with that digest, one
// that signs the digest claimed. Its form is the one that Fedora's pipeline uploads.
func (u *Upstream) SignImage(digest, claimed string, key *rpmtest.Key) {
	claim := must(json.Marshal(object{"critical": object{
		"type": "atomic container signature", "image": object{
			"docker-manifest-digest": claimed,
		}, "identity": object{"docker-reference": osImage + ":stable"},
	}}))
	signed := bytes.NewBufferString("\x00simple-signing\n-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" +
		string(claim) + "\n")
	block := must(armor.Encode(signed, "PGP SIGNATURE", nil))
	must(block.Write(key.Sign(u.t, claim)))
	u.check(block.Close())
	u.Publish(SignaturesURL+"fedora-coreos@"+strings.Replace(digest, ":", "=", 1)+"/signature-1", append(signed.Bytes(), '\n'))
}

// BaseImage returns a small Fedora CoreOS 44 with those packages installed.
func (u *Upstream) BaseImage(packages ...rpmtest.Package) v1.Image {
	layer := u.baseTree(packages).tar()
	return Image(u.goArch(), map[string]string{
		"ostree.bootable": "true", "containers.bootc": "1", "com.coreos.stream": "stable",
		"ostree.final-diffid": fmt.Sprintf("sha256:%x", sha256.Sum256(layer)),
	}, layer)
}

// PlainBaseImage returns the same system in Fedora CoreOS's newer form: that many
// layers, none of ostree's labels, and the RPM database as a hard link. Files
// of their own fill the layers that the system leaves empty.
func (u *Upstream) PlainBaseImage(layers int, packages ...rpmtest.Package) v1.Image {
	const database, original = "usr/share/rpm/rpmdb.sqlite", "usr/lib/sysimage/rpm-ostree-base-db/rpmdb.sqlite"
	root, parts := u.baseTree(packages), make([]tree, layers)
	for i := range parts {
		parts[i] = tree{}
		parts[i].add(Member{Name: fmt.Sprintf("usr/share/chunks/%d", i), Content: fmt.Sprint(i)})
	}
	for i, name := range slices.Sorted(maps.Keys(root)) {
		part, m := parts[i%layers], root[name]
		if name == database {
			part.add(Member{Name: original, Content: m.Content})
			m = Member{Name: name, HardLink: original}
		}
		part.add(m)
	}
	var archives [][]byte
	for _, part := range parts {
		archives = append(archives, part.tar())
	}
	return Image(u.goArch(), map[string]string{"containers.bootc": "1", "com.coreos.stream": "stable"}, archives...)
}

func (u *Upstream) baseTree(packages []rpmtest.Package) tree {
	root := tree{}
	if dir := u.t.TempDir(); u.Real {
		rpmtest.RealRoot(u.t, dir, packages...)
		u.check(root.addFolder(dir))
	} else {
		root.addPackages(packages)
		rpmtest.Database(u.t, filepath.Join(dir, "rpmdb.sqlite"), packages...)
		root.add(Member{Name: "usr/share/rpm/rpmdb.sqlite",
			Content: string(must(os.ReadFile(filepath.Join(dir, "rpmdb.sqlite"))))})
	}
	for _, m := range baseMembers {
		if _, packaged := root[m.Name]; !packaged && root[m.Name+"/"].Name == "" {
			root.add(m)
		}
	}
	return root
}

var baseMembers = []Member{
	{Name: "bin", Link: "usr/bin"}, {Name: "sbin", Link: "usr/sbin"},
	{Name: "lib", Link: "usr/lib"}, {Name: "lib64", Link: "usr/lib64"},
	{Name: "usr/sbin", Link: "bin"}, {Name: "opt", Link: "var/opt"}, {Name: "usr/local", Link: "../var/usrlocal"},
	{Name: "usr/bin/"}, {Name: "usr/lib64/"}, {Name: "var/"},
	{Name: "usr/lib/sysimage/rpm", Link: "../../share/rpm"},
	{Name: "usr/lib/os-release", Content: "NAME=\"Fedora Linux\"\nID=fedora\nVERSION_ID=44\nVARIANT_ID=coreos\n"},
	{Name: "etc/os-release", Link: "../usr/lib/os-release"},
	{Name: "etc/passwd", Content: "root:x:0:0:root:/root:/bin/bash\n"},
	{Name: "etc/group", Content: "root:x:0:\nwheel:x:10:\n"},
	{Name: "usr/lib/passwd", Content: "chrony:x:994:992::/var/lib/chrony:/usr/sbin/nologin\n"},
	{Name: "usr/lib/group", Content: "chrony:x:992:\n"},
	{Name: "usr/lib/systemd/system/sshd.service", Content: "[Service]\nExecStart=/usr/bin/true\n"},
}

// tree holds members by name, with their parents.
type tree map[string]Member

func (t tree) add(m Member) {
	t[m.Name] = m
	for dir := path.Dir(path.Clean(m.Name)); dir != "."; dir = path.Dir(dir) {
		if _, ok := t[dir+"/"]; !ok {
			t[dir+"/"] = Member{Name: dir + "/"}
		}
	}
}

func (t tree) tar() []byte {
	var members []Member
	for _, name := range slices.Sorted(maps.Keys(t)) {
		members = append(members, t[name])
	}
	return Tar(members...)
}

func (t tree) addPackages(packages []rpmtest.Package) {
	links := filetree.Base{Entries: map[string]filetree.Entry{"/usr/sbin": {Link: "bin"}}}
	for _, p := range packages {
		for _, f := range p.Files {
			if f.Ghost || f.Mode.IsDir() {
				continue
			}
			dir, _ := links.Resolve(path.Dir(f.Path))
			m := Member{Name: path.Join(dir, path.Base(f.Path))[1:], Content: f.Content,
				Link: f.Link, Mode: int64(cmp.Or(f.Mode.Perm(), 0o644))}
			if f.Source != "" {
				m.Content = string(must(os.ReadFile(f.Source)))
			}
			t.add(m)
		}
	}
}

func (t tree) addFolder(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		m := Member{Name: name, Mode: int64(must(entry.Info()).Mode().Perm())}
		switch {
		case entry.IsDir():
			m.Name += "/"
		case entry.Type() == fs.ModeSymlink:
			m.Link = must(os.Readlink(filepath.Join(dir, name)))
		default:
			m.Content = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		t.add(m)
		return nil
	})
}
