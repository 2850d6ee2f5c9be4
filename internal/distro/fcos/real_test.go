//go:build real

package fcos

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readFile(t *testing.T, parts ...string) []byte {
	data, err := os.ReadFile(filepath.Join(parts...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestRealPublicStreamFiles(t *testing.T) {
	public := os.Getenv("IMGFORGE_PUBLIC")
	if public == "" {
		t.Fatal("set IMGFORGE_PUBLIC to the folder of public files")
	}
	for _, arch := range []string{"x86_64", "aarch64"} {
		release, err := ParseRelease("stable.json", readFile(t, public, "streams/stable.json"), arch)
		if err != nil || release.Stream != "stable" || release.Version != "44.20260707.3.1" {
			t.Fatalf("got %s %s, %v", release.Stream, release.Version, err)
		}
		var names []string
		for _, a := range release.Artifacts {
			names = append(names, a.Name)
			if !strings.Contains(a.Location, "/"+arch+"/") || a.Signature != a.Location+".sig" ||
				len(a.SHA256) != 64 || (a.UncompressedSHA256 != "") != strings.Contains(a.Name, ".xz") {
				t.Errorf("got %+v", a)
			}
		}
		if want := strings.Fields("metal/4k.raw.xz/disk metal/iso/disk metal/pxe/initramfs metal/pxe/kernel " +
			"metal/pxe/rootfs metal/raw.xz/disk qemu/qcow2.xz/disk"); !slices.Equal(names, want) {
			t.Errorf("got %v, want %v", names, want)
		}
	}
	index, err := ParseIndex("releases.json", readFile(t, public, "streams/releases.json"))
	entry, _ := index.Find("31.20200108.3.0")
	if err != nil ||
		entry.Image(
			"x86_64") != "quay.io/fedora/fedora-coreos@sha256:460576931cf4ce59afe432ea266234f9d34fa77f8ca3087282084bc3a7324632" ||
		entry.Image("aarch64") != "" || !strings.HasSuffix(entry.Metadata, "/31.20200108.3.0/release.json") ||
		index.Newest(1)[0] != "33.20201214.3.1" {
		t.Errorf("got %+v, %v", entry, err)
	}
}

// Fedora's pipeline wraps a detached RSA signature as a cleartext message, and
// skopeo writes a signed binary one. GnuPG makes both here.
func TestRealSignaturesByGnuPG(t *testing.T) {
	dir := t.TempDir()
	gpg := func(args ...string) []byte {
		cmd := exec.Command("gpg",
			append([]string{"--homedir", dir, "--batch", "--passphrase", "", "--digest-algo", "SHA256"}, args...)...)
		cmd.Stdin = strings.NewReader(good)
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("gpg %v: %v", args, err)
		}
		return out
	}
	defer exec.Command("gpgconf", "--homedir", dir, "--kill", "gpg-agent").Run()
	gpg("--quick-generate-key", "Test <test@example.com>", "rsa2048", "sign")
	public := gpg("--export", "--armor")
	wrapped := "\x00simple-signing\n-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + good + "\n" +
		string(gpg("--detach-sign", "--armor", "--comment", `Use "gpg --dearmor" for unpacking`))
	for _, signature := range [][]byte{[]byte(wrapped), gpg("--sign")} {
		if err := VerifyImage(signature, image, digest, public); err != nil {
			t.Error(err)
		}
	}
}
