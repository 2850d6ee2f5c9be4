package etcd

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
	"sigs.k8s.io/yaml"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
)

// These keys of etcd tell one Kubernetes cluster from another.
const (
	rootCAKey     = "/registry/configmaps/kube-system/kube-root-ca.crt"
	systemSecrets = "/registry/secrets/kube-system/"
)

// requestAuthoritiesKey has the authorities that aggregated API servers trust.
const requestAuthoritiesKey = "/registry/configmaps/kube-system/extension-apiserver-authentication"

const sealedPrefix = "k8s:enc:secretbox:v1:"

// noteKeyName remembers which key a value needs, if it is encrypted.
func (s *Snapshot) noteKeyName(key string, value []byte) {
	delete(s.keyNames, key)
	if rest, sealed := bytes.CutPrefix(value, []byte(sealedPrefix)); sealed {
		name, _, _ := bytes.Cut(rest, []byte(":"))
		s.keyNames[key] = string(name)
	}
}

// FormerKeys returns the names of the encryption keys that the snapshot needs, and that a rotation has dropped.
func (s *Snapshot) FormerKeys(ours secrets.Cluster) (names []string) {
	needed := slices.Collect(maps.Values(s.keyNames))
	for _, key := range ours.Rotations.History[secrets.Encryption].Former {
		isAccepted := func(k secrets.Key) bool { return k.Name == key.Name }
		if slices.Contains(needed, key.Name) && !slices.ContainsFunc(ours.Accepted(secrets.Encryption), isAccepted) {
			names = append(names, key.Name)
		}
	}
	return names
}

// UndoneRotations returns the authorities of which the snapshot has one that was dropped, or lacks the one in use.
func (s *Snapshot) UndoneRotations(ours secrets.Cluster) (undone []secrets.Authority) {
	for _, authority := range []secrets.Authority{secrets.CA, secrets.FrontProxyCA} {
		copies := publicKeys(s.values[requestAuthoritiesKey])
		if authority == secrets.CA {
			copies = publicKeys(s.values[rootCAKey])
		}
		trusted := publicKeys([]byte(ours.Trusted(authority)))
		isUndone := func(former secrets.Key) bool {
			key := publicKeys([]byte(former.Public))[0]
			return slices.Contains(copies, key) && (!slices.Contains(trusted, key) || !slices.Contains(copies, trusted[0]))
		}
		if slices.ContainsFunc(ours.Rotations.History[secrets.Subject(authority)].Former, isUndone) {
			undone = append(undone, authority)
		}
	}
	return undone
}

// CheckCluster refuses a snapshot that a master with this state could not serve: one with a certificate authority that
// the cluster never had, or with Secrets that none of its encryption keys opens. The former keys count too.
func (s *Snapshot) CheckCluster(master nodestate.State, rotations secrets.Rotations) error {
	const hint = "use a snapshot of this cluster, or the project that it belongs to; --force restores it all the same"
	theirs := publicKeys(s.values[rootCAKey])
	ours := publicKeys([]byte(master["/etc/kubernetes/pki/ca.crt"].Text))
	for _, former := range rotations.History[secrets.Subject(secrets.CA)].Former {
		ours = append(ours, publicKeys([]byte(former.Public))...)
	}
	if len(theirs) == 0 {
		return badSnapshot(s.File, hint, "nothing says which cluster the snapshot is of: it has no readable kube-root-ca.crt")
	}
	if !slices.ContainsFunc(theirs, func(key string) bool { return slices.Contains(ours, key) }) {
		return badSnapshot(s.File, hint, "the snapshot is of another cluster: it has another certificate authority")
	}
	keys, err := encryptionKeys(master[kube.EncryptionFile].Text)
	if err != nil {
		return err
	}
	for _, former := range rotations.History[secrets.Encryption].Former {
		if key, _ := base64.StdEncoding.DecodeString(former.Private); len(key) == 32 { // a damaged one is missed below
			keys[former.Name] = [32]byte(key)
		}
	}
	// With a file of the user's own, the API server has keys that are not known here.
	usesOurs := strings.Contains(master[kube.ManifestDir+"/kube-apiserver.yaml"].Text, "="+kube.EncryptionFile)
	for _, secret := range slices.Sorted(maps.Keys(s.keyNames)) {
		name := s.keyNames[secret]
		key, known := keys[name]
		sealed, isAtHand := bytes.CutPrefix(s.values[secret], []byte(sealedPrefix+name+":"))
		switch {
		case !known && usesOurs:
			return badSnapshot(s.File, "bring secrets/ up to date",
				"the snapshot's Secrets need the encryption key %.40q, which secrets/ lacks", name)
		case known && isAtHand && !opens(key, sealed):
			return badSnapshot(s.File, hint, "the snapshot is of another cluster: this one's key does not open its Secrets")
		}
	}
	return nil
}

// publicKeys returns the keys of the PEM certificates anywhere in data. A renewed authority keeps its key.
func publicKeys(data []byte) (keys []string) {
	const begin = "-----BEGIN CERTIFICATE-----"
	for _, part := range bytes.Split(data, []byte(begin))[1:] {
		block, _ := pem.Decode(append([]byte(begin), part...))
		if block == nil {
			continue
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			keys = append(keys, string(certificate.RawSubjectPublicKeyInfo))
		}
	}
	return keys
}

// encryptionKeys reads an EncryptionConfiguration. It returns the secretbox keys by their names.
func encryptionKeys(text string) (map[string][32]byte, error) {
	type key struct {
		Name   string
		Secret []byte
	}
	var config struct {
		Resources []struct {
			Providers []struct{ Secretbox struct{ Keys []key } }
		}
	}
	if yaml.Unmarshal([]byte(text), &config) != nil { // the error could quote a key
		return nil, fmt.Errorf("a master's encryption.yaml cannot be read")
	}
	keys := map[string][32]byte{}
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			for _, k := range provider.Secretbox.Keys {
				if len(k.Secret) == 32 {
					keys[k.Name] = [32]byte(k.Secret)
				}
			}
		}
	}
	return keys, nil
}

// opens reports whether a key decrypts a nonce and the box that follows it.
func opens(key [32]byte, sealed []byte) bool {
	const nonceSize = 24
	if len(sealed) < nonceSize {
		return false
	}
	_, ok := secretbox.Open(nil, sealed[nonceSize:], (*[nonceSize]byte)(sealed), &key)
	return ok
}
