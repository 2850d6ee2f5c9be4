package fcos

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

const sampleStream = `{"stream": "stable", "architectures": {"x86_64": {"artifacts": {
	"aws": {"release": "1", "formats": {"vmdk": {"disk": {"location": "https://example.com/aws"}}}},
	"metal": {"release": "44.1", "formats": {
		"pxe": {"kernel": {"location": "https://example.com/k", "sha256": "ab"}, "disk": null}}},
	"qemu": {"release": "44.1", "formats": {
		"qcow2.xz": {"disk": {"location": "https://example.com/q", "uncompressed-sha256": "cd"}}}}}}}}`

func TestParseRelease(t *testing.T) {
	release, err := ParseRelease("s.json", []byte(sampleStream), "x86_64")
	if got, want := fmt.Sprint(release, err), "{stable 44.1 [{metal/pxe/kernel https://example.com/k  "+
		"ab } {qemu/qcow2.xz/disk https://example.com/q   cd}]} <nil>"; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	for data, want := range map[string]string{
		"<html>": "cannot use s.json: invalid character",
		strings.Replace(sampleStream, "x86_64", "s390x", 1): `no architecture x86_64, only ["s390x"]`,
		strings.Replace(sampleStream, "44.1", "44.2", 1):    "its metal release is 44.2 and its qemu release 44.1",
		`{"architectures": {"x86_64": {}}}`:                 "names no metal or qemu release",
	} {
		if _, err := ParseRelease("s.json", []byte(data), "x86_64"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add([]byte(sampleStream))
	f.Add([]byte(`{"releases": [{"version": "1", "oci-images": [{"architecture": "x86_64", "digest-ref": "a@sha256:b"}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if release, err := ParseRelease("s", data, "x86_64"); err == nil && release.Version == "" {
			t.Error("a release without a version")
		}
		if index, err := ParseIndex("s", data); err == nil {
			if _, ok := index.Find(index.Newest(3)[0]); !ok {
				t.Error("the newest release is not found")
			}
		}
	})
}

const (
	image  = "quay.io/fedora/fedora-coreos@" + digest
	digest = "sha256:1111111111111111111111111111111111111111111111111111111111111111"
	good   = `{"critical": {"type": "atomic container signature", "image": {"docker-manifest-digest": "` + digest +
		`"}, "identity": {"docker-reference": "quay.io/fedora/fedora-coreos:stable"}}}`
)

func newSigner(t *testing.T) (*openpgp.Entity, []byte) {
	entity, err := openpgp.NewEntity("Test", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		t.Fatal(err)
	}
	var public bytes.Buffer
	w, _ := armor.Encode(&public, openpgp.PublicKeyType, nil)
	entity.Serialize(w)
	w.Close()
	return entity, public.Bytes()
}

func TestVerifyImage(t *testing.T) {
	signer, public := newSigner(t)
	stranger, _ := newSigner(t)
	for form, sign := range map[string]func(*openpgp.Entity, string) []byte{
		"binary": func(e *openpgp.Entity, claim string) []byte {
			var out bytes.Buffer
			w, _ := openpgp.Sign(&out, e, nil, nil)
			w.Write([]byte(claim))
			w.Close()
			return out.Bytes()
		},
		"cleartext": func(e *openpgp.Entity, claim string) []byte {
			out := bytes.NewBufferString("\x00simple-signing\n")
			w, _ := clearsign.Encode(out, e.PrivateKey, nil)
			w.Write([]byte(claim))
			w.Close()
			return out.Bytes()
		},
	} {
		if err := VerifyImage(sign(signer, good), image, digest, public); err != nil {
			t.Errorf("%s: %v", form, err)
		}
		for fault, signature := range map[string][]byte{
			"another key":        sign(stranger, good),
			"another digest":     sign(signer, strings.Replace(good, "111", "222", 1)),
			"another repository": sign(signer, strings.Replace(good, "fedora-coreos", "fedora", 1)),
			"another type":       sign(signer, strings.Replace(good, "atomic", "other", 1)),
			"an edited claim":    bytes.Replace(sign(signer, good), []byte(":stable"), []byte(":stabel"), 1),
			"no signature":       []byte(good),
		} {
			if err := VerifyImage(signature, image, digest, public); err == nil ||
				!strings.Contains(err.Error(), "[bad-signature]") {
				t.Errorf("%s, %s: got %v", form, fault, err)
			}
		}
	}
}
