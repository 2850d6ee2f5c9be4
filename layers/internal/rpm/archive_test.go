package rpm_test

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/sassoftware/go-rpmutils"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

var sample = rpmtest.Package{Name: "sample", Epoch: "3", Version: "1.2", Files: []rpmtest.File{
	{Path: "/etc/sample.conf", Content: "setting", Config: true, Mode: 0o640, Group: "daemon"},
	{Path: "/usr/bin/a", Content: "program", Mode: fs.ModeSetuid | 0o755},
	{Path: "/usr/bin/b", HardLink: "/usr/bin/a"},
	{Path: "/usr/bin/c", Link: "a"},
	{Path: "/usr/bin/ping", Content: "ping", Mode: 0o755, Caps: "cap_net_raw=ep"},
	{Path: "/usr/share/doc/empty", Doc: true},
	{Path: "/var/lib/sample", Mode: fs.ModeDir | fs.ModeSticky | 0o770, Owner: "daemon"},
	{Path: "/var/log/sample", Ghost: true},
}}

func save(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "package.rpm")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(path string, trust rpm.Trust) (*rpm.Archive, map[string]string, error) {
	a, err := rpm.Open(path, "sample.rpm", trust)
	if err != nil {
		return nil, nil, err
	}
	contents := map[string]string{}
	return a, contents, a.Walk(func(f *rpm.File, body io.Reader) error {
		data, err := io.ReadAll(body)
		contents[f.Path] = string(data)
		return err
	})
}

func checkSample(t *testing.T, path string, key *rpmtest.Key) {
	t.Helper()
	a, contents, err := read(path, rpm.Trust{Keys: key.Keyring()})
	if err != nil {
		t.Fatal(err)
	}
	if err := a.Verify(); err != nil || a.Signer != key.Fingerprint() || a.Package.NEVRA() != "sample-3:1.2-1.x86_64" {
		t.Errorf("%s by %s: %v", a.Package.NEVRA(), a.Signer, err)
	}
	if want := map[string]string{"/etc/sample.conf": "setting", "/usr/bin/a": "program",
		"/usr/bin/ping": "ping", "/usr/share/doc/empty": ""}; !maps.Equal(contents, want) {
		t.Errorf("contents: %q", contents)
	}
	var got []string
	for _, f := range a.Files {
		got = append(got, fmt.Sprintf("%v %s:%s %s%s%s %.1s%.1s%.1s", f.Mode, f.Owner, f.Group,
			f.Link, f.HardLink, f.Caps, fmt.Sprint(f.Config), fmt.Sprint(f.Doc), fmt.Sprint(f.Ghost)))
	}
	if want := []string{
		"-rw-r----- root:daemon  tff", "urwxr-xr-x root:root  fff",
		"urwxr-xr-x root:root /usr/bin/a fff", "Lrwxrwxrwx root:root a fff",
		"-rwxr-xr-x root:root cap_net_raw=ep fff", "-rw-r--r-- root:root  ftf",
		"dtrwxrwx--- daemon:root  fff", "-rw-r--r-- root:root  fft",
	}; !slices.Equal(got, want) {
		t.Errorf("files:\n%s", strings.Join(got, "\n"))
	}
}

func wantFault(t testing.TB, name string, err error, text string) {
	t.Helper()
	if !errors.As(err, new(diag.List)) || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want a fault with %q", name, err, text)
	}
}

// signV3 signs in the old form of the Open Build Service.
func signV3(t testing.TB, key *rpmtest.Key, signed []byte) []byte {
	hashed := []byte{0, 0x65, 0, 0, 0}
	sum := sha256.Sum256(slices.Concat(signed, hashed))
	value, err := key.Entity.PrivateKey.PrivateKey.(*rsa.PrivateKey).Sign(nil, sum[:], crypto.SHA256)
	if err != nil {
		t.Fatal(err)
	}
	value = bytes.TrimLeft(value, "\x00")
	size := 8 * len(value)
	for first := value[0]; first < 0x80; first <<= 1 {
		size--
	}
	be := binary.BigEndian
	body := slices.Concat([]byte{3, 5}, hashed, be.AppendUint64(nil, key.Entity.PrimaryKey.KeyId),
		[]byte{1, 8}, sum[:2], be.AppendUint16(nil, uint16(size)), value)
	return append(be.AppendUint16([]byte{0x89}, uint16(len(body))), body...)
}

func withV3(t testing.TB, key *rpmtest.Key) []byte {
	return rpmtest.Assemble(t, sample, rpmtest.Payload(t, sample), func(signed []byte) []header.Entry {
		return []header.Entry{header.Bytes(header.RSASignature, signV3(t, key, signed))}
	})
}

// strippedPayload is sample's, in the form of RPM 6.
func strippedPayload() (cpio []byte) {
	for _, e := range []struct {
		index int
		data  string
	}{{0, "setting"}, {3, "a"}, {4, "ping"}, {5, ""}, {6, ""}, {1, ""}, {2, "program"}} {
		cpio = fmt.Appendf(cpio, "07070X%08x\x00\x00%s%s", e.index, e.data, make([]byte, -len(e.data)&3))
	}
	return append(cpio, rpmtest.Payload(nil, rpmtest.Package{})...)
}

func TestFormats(t *testing.T) {
	key, other := rpmtest.NewKey(t), rpmtest.NewKey(t)
	v4 := rpmtest.RPM(t, sample, key)
	if _, signatures, err := rpmutils.Verify(bytes.NewReader(v4), openpgp.EntityList{key.Entity}); err != nil ||
		len(signatures) != 1 {
		t.Errorf("a second reader rejects the fixture: %v", err)
	}
	v6 := rpmtest.Assemble(t, sample, strippedPayload(), func(signed []byte) []header.Entry {
		encode := base64.StdEncoding.EncodeToString
		return []header.Entry{header.Strings(header.OpenPGP, encode([]byte("\xc2\x02\x07\x00")),
			encode(other.Sign(t, signed)), encode(key.Sign(t, signed)))}
	})
	for name, data := range map[string][]byte{"RPM 4": v4, "RPM 6": v6, "version 3 signature": withV3(t, key)} {
		t.Run(name, func(t *testing.T) {
			checkSample(t, save(t, data), key)
			_, _, err := read(save(t, bytes.Replace(data, []byte("daemon"), []byte("deamon"), 1)),
				rpm.Trust{Keys: key.Keyring(), AllowUnsigned: true})
			wantFault(t, "changed", err, "changed after it was signed")
		})
	}
}

func TestTrust(t *testing.T) {
	key, other := rpmtest.NewKey(t), rpmtest.NewKey(t)
	signed, unsigned := save(t, rpmtest.RPM(t, sample, key)), save(t, rpmtest.RPM(t, sample, nil))
	_, _, err := read(unsigned, rpm.Trust{Keys: key.Keyring()})
	wantFault(t, "unsigned", err, "sample.rpm: error: the package is not signed")
	_, _, err = read(signed, rpm.Trust{})
	wantFault(t, "no keys", err, "not trusted (trusted: none)")
	_, _, err = read(signed, rpm.Trust{Keys: other.Keyring()})
	wantFault(t, "other key", err, key.Fingerprint()[24:]+", which is not trusted")
	for _, path := range []string{signed, unsigned} {
		if a, _, err := read(path, rpm.Trust{AllowUnsigned: true}); err != nil || a.Signer != "" {
			t.Errorf("opted out: %v", err)
		}
	}
	var revoked bytes.Buffer
	if err := errors.Join(key.Entity.RevokeKey(packet.KeyCompromised, "", nil), key.Entity.Serialize(&revoked)); err != nil {
		t.Fatal(err)
	}
	keys, _ := rpm.ParseKeys(revoked.Bytes())
	_, _, err = read(signed, rpm.Trust{Keys: keys})
	wantFault(t, "revoked", err, "revoked")
}

func TestBadPackages(t *testing.T) {
	with := func(files ...rpmtest.File) rpmtest.Package { return rpmtest.Package{Name: "a", Files: files} }
	file := rpmtest.File{Path: "/a", Content: "right"}
	good, cpio := rpmtest.RPM(t, with(file), nil), rpmtest.Payload(t, with(file))
	payload := func(cpio []byte) []byte {
		return rpmtest.Assemble(t, with(file), cpio, func([]byte) []header.Entry { return nil })
	}
	for want, data := range map[string][]byte{
		"not an RPM file":       []byte("<html>404</html>"),
		"ends early":            good[:len(good)-9],
		"header does not match": bytes.Replace(good, []byte("linux"), []byte("Linux"), 1),
		// a frame that zstd skips
		"payload does not match":        append(slices.Clone(good), "\x50\x2a\x4d\x18\x00\x00\x00\x00"...),
		"climbs out":                    rpmtest.RPM(t, with(rpmtest.File{Path: "/usr/../../etc/passwd"}), nil),
		"not absolute":                  rpmtest.RPM(t, with(rpmtest.File{Path: "etc/passwd"}), nil),
		"listed twice":                  rpmtest.RPM(t, with(file, file), nil),
		"/a does not match its digest":  payload(bytes.Replace(cpio, []byte("right"), []byte("wrong"), 1)),
		"6 bytes in the payload and 5":  payload(rpmtest.Payload(t, with(rpmtest.File{Path: "/a", Content: "longer"}))),
		"lacks the content of /a":       payload(rpmtest.Payload(t, with())),
		"the header does not list":      payload(rpmtest.Payload(t, with(rpmtest.File{Path: "/../a"}))),
		"has /a twice":                  payload(rpmtest.Payload(t, with(file, file))),
		"after its last file: it looks": payload(append(cpio, make([]byte, 1<<20)...)),
	} {
		_, _, err := read(save(t, data), rpm.Trust{AllowUnsigned: true})
		wantFault(t, want, err, want)
	}
}

func TestDeclaredBomb(t *testing.T) {
	data := rpmtest.RPM(t,
		rpmtest.Package{Name: "a", Files: []rpmtest.File{{Path: "/a", Content: strings.Repeat("x", 0x1234)}}}, nil)
	data = bytes.Replace(data, []byte("\x00\x00\x12\x34"), []byte("\x7f\x00\x12\x34"), 1)
	// hide the header's digest
	data = bytes.Replace(data, []byte("\x00\x00\x01\x11\x00\x00\x00\x06"), []byte("\x00\x00\x01\x10\x00\x00\x00\x06"), 1)
	_, err := rpm.Open(save(t, data), "a.rpm", rpm.Trust{AllowUnsigned: true})
	wantFault(t, "2 GB", err, "decompression bomb")
}

func TestEveryCutAndChangeIsNoticed(t *testing.T) {
	key := rpmtest.NewKey(t)
	data := rpmtest.RPM(t, sample, key)
	signedFrom := bytes.LastIndex(data, []byte(header.Magic))
	for i := 0; i < len(data); i += 7 {
		_, _, err := read(save(t, data[:i]), rpm.Trust{Keys: key.Keyring()})
		wantFault(t, fmt.Sprint("cut at ", i), err, "")
		if changed := slices.Clone(data); i >= signedFrom {
			changed[i] ^= 4
			_, _, err := read(save(t, changed), rpm.Trust{Keys: key.Keyring()})
			wantFault(t, fmt.Sprint("changed at ", i), err, "")
		}
	}
}

func TestWalkReturnsTheCallersError(t *testing.T) {
	full := errors.New("disk full")
	if err := rpmtest.Open(t, sample).Walk(func(*rpm.File, io.Reader) error { return full }); err != full {
		t.Error(err)
	}
}

func FuzzPayload(f *testing.F) {
	f.Add(rpmtest.Payload(f, sample))
	f.Add(strippedPayload())
	f.Fuzz(func(t *testing.T, cpio []byte) {
		_, contents, err := read(save(t, rpmtest.Assemble(t, sample, cpio, func([]byte) []header.Entry { return nil })),
			rpm.Trust{AllowUnsigned: true})
		if err != nil {
			wantFault(t, "payload", err, "")
		} else if len(contents) != 4 || contents["/usr/bin/a"] != "program" {
			t.Errorf("accepted %q", contents)
		}
	})
}

func FuzzOpen(f *testing.F) {
	key := rpmtest.NewKey(f)
	f.Add(withV3(f, key))
	// Without the header's digest, changes reach the code behind it.
	f.Add(bytes.Replace(rpmtest.RPM(f, sample, nil), []byte("\x00\x00\x01\x11"), []byte("\x00\x00\x01\x10"), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		a, _, err := read(save(t, data), rpm.Trust{Keys: key.Keyring(), AllowUnsigned: true})
		if err != nil {
			wantFault(t, "package", err, "")
			return
		}
		for _, file := range a.Files {
			if file.Path != "/" && !fs.ValidPath(strings.ToValidUTF8(file.Path[1:], "x")) {
				t.Errorf("accepted the path %q", file.Path)
			}
		}
	})
}
