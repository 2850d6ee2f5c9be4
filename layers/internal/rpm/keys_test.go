package rpm_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

func TestParseKeys(t *testing.T) {
	first, second := rpmtest.NewKey(t), rpmtest.NewKey(t)
	both := string(slices.Concat(first.Public(), second.Public()))
	for name, text := range map[string]string{
		"plain": both, "Windows": "\ufeff" + strings.ReplaceAll(both, "\n", "\r\n"),
		"described": "Ünser key:\n\n" + both + "end\n",
		"indented":  "  " + strings.ReplaceAll(both, "\n", " \n  "), "no last newline": strings.TrimSpace(both),
	} {
		keys, err := rpm.ParseKeys([]byte(text))
		if err != nil || len(keys) != 2 || !bytes.Equal(keys[1].Armored(), second.Public()) ||
			keys[0].UserID() != "Test packages <packages@example.com>" {
			t.Errorf("%s: %d keys, %v", name, len(keys), err)
		}
	}
	var private bytes.Buffer
	if err := first.Entity.SerializePrivate(&private, nil); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{"": "no line", "<html>": "no line",
		both[:300]: "not an OpenPGP", private.String(): "private key"} {
		if _, err := rpm.ParseKeys([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestVerifyDetached(t *testing.T) {
	key := rpmtest.NewKey(t)
	sig, keys := key.Sign(t, []byte("disk")), key.Keyring()
	if signer, err := keys.VerifyDetached("disk", strings.NewReader("disk"), sig); err != nil || signer != key.Fingerprint() {
		t.Errorf("%s, %v", signer, err)
	}
	_, err := keys.VerifyDetached("disk", strings.NewReader("risk"), sig)
	wantFault(t, "changed", err, "is bad")
	_, err = keys.VerifyDetached("disk", strings.NewReader("disk"), sig[:40])
	wantFault(t, "cut", err, "cannot be read")
	if _, err := keys.VerifyDetached("disk", iotest.ErrReader(io.ErrClosedPipe), sig); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gives %v", err)
	}
	weak := signV3(t, key, []byte("disk"))
	weak[3+16] = 2
	_, err = keys.VerifyDetached("disk", strings.NewReader("disk"), weak)
	wantFault(t, "SHA-1", err, "can be forged")
}

func FuzzKeysAndSignatures(f *testing.F) {
	key := rpmtest.NewKey(f)
	f.Add(key.Public())
	f.Add(key.Sign(f, []byte("signed")))
	f.Add(signV3(f, key, []byte("signed")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if keys, err := rpm.ParseKeys(data); err == nil {
			if again, err := rpm.ParseKeys(keys[0].Armored()); err != nil || again[0].Fingerprint() != keys[0].Fingerprint() {
				t.Errorf("the key does not survive its armor: %v", err)
			}
		}
		_, err := key.Keyring().VerifyDetached("other", strings.NewReader("never signed"), data)
		wantFault(t, "forged", err, "")
	})
}
