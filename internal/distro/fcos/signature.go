package fcos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgforge/imgforge/internal/diag"
)

// KeysURL is the keyring of Fedora's current releases.
const KeysURL = "https://fedoraproject.org/fedora.gpg"

// Fingerprint returns the key of a Fedora release, or "" for a release that is
// not known here. The values are those of coreos-installer's signing keys, and
// of the package distribution-gpg-keys.
func Fingerprint(releasever string) string {
	return map[string]string{
		"43": "C6E7F081CF80E13146676E88829B606631645531",
		"44": "36F612DCF27F7D1A48A835E4DBFCF71C6D9F90A6",
		"45": "4F50A6114CD5C6976A7F1179655A4B02F577861E",
		"46": "D924B10D3E810DABDD8B56B596E7E91491211FCE",
		"47": "B2E766FA50CA6FA2D5ED06FC09D879E09488FB64",
	}[releasever]
}

// IsReleaseKey reports whether userID is how Fedora names that release's key.
func IsReleaseKey(userID, releasever string) bool {
	return strings.HasPrefix(userID, "Fedora ("+releasever+")")
}

// SignatureURL returns where Fedora keeps the nth signature, counted from 1, of
// an image's manifest. The layout is that of containers-registries.d(5).
func SignatureURL(reference, digest string, n int) (string, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s/prod/signatures/oci/%s@%s/signature-%d", builds,
		parsed.Context().RepositoryStr(), strings.Replace(digest, ":", "=", 1), n), nil
}

// claim is the signed content of a containers-signature(5).
type claim struct {
	Critical struct {
		Type  string `json:"type"`
		Image struct {
			Digest string `json:"docker-manifest-digest"`
		} `json:"image"`
		Identity struct {
			Reference string `json:"docker-reference"`
		} `json:"identity"`
	} `json:"critical"`
}

// VerifyImage checks that one of the armored keys signed this manifest digest
// for the repository of reference.
func VerifyImage(signature []byte, reference, digest string, armoredKeys ...[]byte) error {
	signed, err := openClaim(signature, armoredKeys)
	switch {
	case err != nil:
	case signed.Critical.Type != "atomic container signature":
		err = errors.New("it is not a container signature")
	case signed.Critical.Image.Digest != digest:
		err = fmt.Errorf("it is for the manifest %s", signed.Critical.Image.Digest)
	case repositoryOf(signed.Critical.Identity.Reference) != repositoryOf(reference):
		err = fmt.Errorf("it is for the image %s", signed.Critical.Identity.Reference)
	default:
		return nil
	}
	return diag.Errorf(diag.Pos{}, "bad-signature", "the signature of %s is not valid: %v", reference, err).Err()
}

// openClaim verifies a signature in either of its two forms, and returns what was signed.
func openClaim(signature []byte, armoredKeys [][]byte) (signed claim, err error) {
	var keyring openpgp.EntityList
	for _, armored := range armoredKeys {
		keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(armored))
		if err != nil {
			return signed, err
		}
		keyring = append(keyring, keys...)
	}
	// Fedora publishes the cleartext form, behind containers/image's format marker.
	signature = bytes.TrimPrefix(signature, []byte("\x00simple-signing\n"))
	if block, _ := clearsign.Decode(signature); block != nil {
		if _, err := block.VerifySignature(keyring, nil); err != nil {
			return signed, err
		}
		return signed, json.Unmarshal(block.Bytes, &signed)
	}
	return openMessage(signature, keyring)
}

// openMessage reads the binary form, which skopeo and podman write.
func openMessage(signature []byte, keyring openpgp.EntityList) (signed claim, err error) {
	message, err := openpgp.ReadMessage(bytes.NewReader(signature), keyring, nil, nil)
	if err != nil {
		return signed, err
	}
	// The signature is checked only when the body has been read to its end.
	const limit = 1 << 20
	body, err := io.ReadAll(io.LimitReader(message.UnverifiedBody, limit))
	switch {
	case err != nil:
		return signed, err
	case len(body) == limit:
		return signed, errors.New("it is too large")
	case !message.IsSigned || message.SignedBy == nil:
		return signed, fmt.Errorf("it was made by the key %016X, which is not the release's", message.SignedByKeyId)
	case message.SignatureError != nil:
		return signed, message.SignatureError
	}
	return signed, json.Unmarshal(body, &signed)
}

func repositoryOf(reference string) string {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return reference
	}
	return parsed.Context().Name()
}
