package keyscan

import (
	"cmp"
	"regexp"
)

var (
	// tokenForm is a token as a kubeconfig, a Secret or the store has it. imgforge makes its tokens from the letters of base32.
	tokenForm = regexp.MustCompile(`(?m)(^|[\s"'=\x00])[a-z2-7]{6}\.[a-z2-7]{16}($|[\s"'\x00])|` +
		`(token-secret|"secret")"?: *"?([a-z2-7]{16}|[A-Za-z0-9]{22}==)($|[\s"])`)
	// encryptionKeyForm is 32 bytes in base64, as a line, as a member of a tar, or as an EncryptionConfiguration has them.
	encryptionKeyForm = regexp.MustCompile(`(?m)(^|\x00|secret"?: *"?)[A-Za-z0-9+/]{43}=($|[\s"\x00])`)
)

// Resembles says which kind of a cluster's secret a file seems to hold, or returns "".
// It goes by form alone, for a caller that cannot read the secrets themselves.
func Resembles(data []byte) string {
	var m material
	var what string
	visit := func(data []byte) {
		m.add(data)
		switch {
		case tokenForm.Match(data):
			what = cmp.Or(what, "a bootstrap token")
		case encryptionKeyForm.Match(data):
			what = cmp.Or(what, "the key that encrypts the cluster's Secrets")
		}
	}
	(&decoder{visit: visit}).walk(data, 0)
	if len(m.keys) > 0 {
		return "one of the cluster's private keys"
	}
	return what
}
