package layers

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// QualifyImage returns an image's name as a runtime stores it: with its registry,
// and either a tag or a digest.
func QualifyImage(text yamlfile.Text) (yamlfile.Text, diag.List) {
	reference, err := name.ParseReference(text.Value)
	if err != nil || strings.Contains(text.Value, "://") {
		// The value is not quoted, as a pasted URL may hold a password.
		return text, diag.List{diag.Errorf(text.Pos, "bad-image", "this is not an image reference").
			WithHint("write REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST, in lower case")}
	}
	repository := reference.Context().Name()
	rest, onHub := strings.CutPrefix(repository, name.DefaultRegistry+"/")
	if onHub && strings.HasPrefix(text.Value, "localhost/") { // the library takes localhost for an account on Docker Hub
		repository = rest
	} else if onHub {
		repository = "docker.io/" + rest
	}
	separator := ":"
	if _, byDigest := reference.(name.Digest); byDigest {
		separator = "@"
	}
	text.Value = repository + separator + reference.Identifier()
	return text, nil
}

// CertificatesPEM reads a file of certificates in PEM or DER, and returns them as PEM, without any text
// around them. Any other PEM block in the file is an error, which is reported at the given position.
func CertificatesPEM(file string, data []byte, at diag.Pos) (encoded []byte, problems diag.List) {
	certificates, err := x509.ParseCertificates(data)
	if err != nil {
		text, _ := yamlfile.PlainText(file, data)
		var der []byte
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			der = append(der, block.Bytes...)
		}
		// pem.Decode silently skips a damaged block, so the blocks are counted.
		certificates, err = x509.ParseCertificates(der)
		if err != nil || len(certificates) != bytes.Count(text, []byte("-----BEGIN ")) {
			certificates = nil
		}
	}
	if len(certificates) == 0 {
		return nil, diag.List{diag.Errorf(at, "bad-certificate", "%s is not a file of whole certificates, in PEM or DER", file).
			WithHint("keep only certificates in it, and no key; `openssl x509 -in FILE` must be able to read it")}
	}
	for _, c := range certificates {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return encoded, nil
}
