package filetree

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strconv"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/keyscan"
)

func TestPrivateKeysAreRefused(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	armor := func(kind string, headers map[string]string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Headers: headers, Bytes: der}))
	}
	plain := armor("PRIVATE KEY", nil)
	keys := map[string]string{
		"DER":       string(der),
		"CRLF":      strings.ReplaceAll(plain, "\n", "\r\n"),
		"indented":  "key: |\n  " + strings.ReplaceAll(plain, "\n", "\n  "),
		"JSON":      strconv.Quote(plain),
		"encrypted": armor("RSA PRIVATE KEY", map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-128-CBC,00"}),
		"OpenPGP":   armor("PGP PRIVATE KEY BLOCK", nil),
		"age":       "AGE-SECRET-KEY-1" + strings.Repeat("Q", 58),
	}
	for _, kind := range []string{"", "RSA ", "EC ", "OPENSSH "} {
		keys[kind+"PEM"] = armor(kind+"PRIVATE KEY", nil)
		keys[kind+"kubeconfig"] = "client-key-data: " + base64.StdEncoding.EncodeToString([]byte(armor(kind+"PRIVATE KEY", nil)))
	}
	for offset := 8150; offset < 40_000; offset += 8192 { // across the ends of the pieces read
		keys["at "+strconv.Itoa(offset)] = strings.Repeat("#", offset) + plain + strings.Repeat("#", 50_000)
	}
	for name, text := range keys {
		err := drain(t.Context(), Generated("/usr/a", 0o644, text))
		if err == nil || !strings.Contains(err.Error(), "/usr/a holds a private key") || !keyscan.HoldsPrivateKey([]byte(text)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for name, text := range map[string]string{
		"certificate":       armor("CERTIFICATE", nil),
		"encoded one":       base64.StdEncoding.EncodeToString([]byte(armor("CERTIFICATE", nil))),
		"mention":           "grep -- '-----BEGIN PRIVATE KEY-----' \"$1\"\n",
		"program self-test": "\x7fELF" + strings.Repeat("\x00", 50_000) + plain,
	} {
		if err := drain(t.Context(), Generated("/usr/a", 0o644, text)); err != nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for path, refused := range map[string]bool{"/etc/site.key": true, "/usr/share/doc/p/example.key": false} {
		source := Generated(path, 0o644, plain)
		source.Kind = Package
		if err := drain(t.Context(), source); (err != nil) != refused {
			t.Errorf("a package's %s: got %v", path, err)
		}
	}
}
