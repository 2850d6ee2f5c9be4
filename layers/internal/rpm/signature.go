package rpm

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rsa"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
)

// signature is one OpenPGP signature over binary data.
type signature struct {
	issuer  uint64
	newHash func() (hash.Hash, error)
	verify  func(*packet.PublicKey, hash.Hash) error
	weak    bool
}

// untrustedError says that no signature is by a key of the keyring.
type untrustedError struct{ error }

// VerifyDetached checks a signature, armored or binary, over signed, and returns
// the fingerprint of the key that made it. name is for messages.
//
// A key's expiry date is ignored, because the clock must not change what a lock builds, and because
// repositories extend their keys without signing again. A key that carries its own revocation is refused.
func (k Keyring) VerifyDetached(name string, signed io.Reader, sig []byte) (fingerprint string, err error) {
	packets, err := dearmor(sig)
	if err != nil {
		return "", signatureFault(name, fmt.Errorf("the signature cannot be read: %w", err))
	}
	source := &watchedReader{r: signed}
	fingerprint, err = k.verify(source, packets)
	if source.err != nil {
		return "", source.err
	} else if err != nil {
		return "", signatureFault(name, err)
	}
	return fingerprint, nil
}

func signatureFault(name string, err error) error {
	f := diag.Errorf(diag.Pos{File: name}, "signature", "%v", err).Because(ErrSignature)
	if errors.As(err, new(untrustedError)) {
		f = f.WithHint("if its publisher has changed keys, check the new key's fingerprint with them before trusting it")
	}
	return f.Err()
}

// verify checks the first signature that is by one of k's keys. Each of blobs
// holds signature packets.
func (k Keyring) verify(signed io.Reader, blobs ...[]byte) (string, error) {
	var others []string
	unreadable := errors.New("it is empty")
	for _, blob := range blobs {
		for r := packet.NewOpaqueReader(bytes.NewReader(blob)); ; {
			p, err := r.Next()
			if err != nil {
				if err != io.EOF {
					unreadable = err
				}
				break
			}
			sig, err := parseSignature(p)
			if err != nil {
				unreadable = err
				continue
			}
			for _, key := range k {
				if found := (openpgp.EntityList{key.entity}).KeysById(sig.issuer); len(found) > 0 {
					return key.Fingerprint(), sig.check(found[0], signed)
				}
			}
			others = append(others, fmt.Sprintf("%016X", sig.issuer))
		}
	}
	if len(others) == 0 {
		return "", untrustedError{fmt.Errorf("the signature cannot be read: %w", unreadable)}
	}
	trusted := lists.Map(k, Key.Fingerprint)
	return "", untrustedError{fmt.Errorf("it is signed by the key %s, which is not trusted (trusted: %s)",
		strings.Join(others, " and "), cmp.Or(strings.Join(trusted, ", "), "none"))}
}

func (s signature) check(key openpgp.Key, signed io.Reader) error {
	id := key.Entity.PrimaryKey.Fingerprint
	switch self := key.SelfSignature; {
	case len(key.Revocations) > 0 || len(key.Entity.Revocations) > 0:
		return fmt.Errorf("it is signed by the key %X, which is revoked", id)
	case self != nil && self.FlagsValid && !self.FlagSign:
		return fmt.Errorf("it is signed by the key %X, which is not for signing", id)
	case s.weak:
		return errors.New("its signature uses MD5 or SHA-1, which can be forged")
	}
	h, err := s.newHash()
	if err != nil {
		return err
	}
	if _, err := io.Copy(h, signed); err != nil {
		return err
	}
	if s.verify(key.PublicKey, h) != nil {
		return fmt.Errorf("the signature by the key %X is bad: the file was changed after it was signed", id)
	}
	return nil
}

func parseSignature(p *packet.OpaquePacket) (signature, error) {
	if p.Tag != packetSignature || len(p.Contents) == 0 {
		return signature{}, errors.New("it is not an OpenPGP signature")
	}
	if p.Contents[0] == 3 {
		return parseV3Signature(p.Contents)
	}
	parsed, err := p.Parse()
	if err != nil {
		return signature{}, err
	}
	sig, ok := parsed.(*packet.Signature)
	if !ok || sig.SigType != packet.SigTypeBinary || sig.IssuerKeyId == nil {
		return signature{}, errors.New("it is not a named key's signature of binary data")
	}
	return signature{
		issuer: *sig.IssuerKeyId, newHash: sig.PrepareVerify,
		weak:   sig.Hash == crypto.SHA1 || sig.Hash == crypto.MD5,
		verify: func(key *packet.PublicKey, h hash.Hash) error { return key.VerifySignature(h, sig) },
	}, nil
}

// parseV3Signature reads the form in section 5.2.2 of RFC 4880. The OpenPGP
// library has dropped it, but the Open Build Service, which signs Kubernetes
// and CRI-O, can still write it.
func parseV3Signature(body []byte) (signature, error) {
	const fixedPart, algorithmRSA = 21, 1
	if len(body) <= fixedPart || body[1] != 5 || body[2] != byte(packet.SigTypeBinary) || body[15] != algorithmRSA {
		return signature{}, errors.New("it has version 3 and is not an RSA signature of binary data")
	}
	algorithm, ok := openpgp.HashIdToHash(body[16])
	return signature{
		issuer: binary.BigEndian.Uint64(body[7:]), weak: !ok || algorithm == crypto.SHA1,
		newHash: func() (hash.Hash, error) { return algorithm.New(), nil },
		verify: func(key *packet.PublicKey, h hash.Hash) error {
			public, ok := key.PublicKey.(*rsa.PublicKey)
			value := body[fixedPart:]
			if !ok || len(value) > public.Size() {
				return rsa.ErrVerification
			}
			h.Write(body[2:7]) // type and time
			return rsa.VerifyPKCS1v15(public, algorithm, h.Sum(nil), append(make([]byte, public.Size()-len(value)), value...))
		},
	}, nil
}

// ErrSignature is the cause of the findings that a signature is missing or does not verify.
var ErrSignature = errors.New("no valid signature")
