package etcd

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/crypto/nacl/secretbox"
	"sigs.k8s.io/yaml"

	"github.com/imgforge/imgforge/render/nodestate"
)

// These keys of etcd tell one Kubernetes cluster from another.
const (
	rootCAKey     = "/registry/configmaps/kube-system/kube-root-ca.crt"
	systemSecrets = "/registry/secrets/kube-system/"
)

// CheckCluster refuses a snapshot that a master with this state could not serve: one with another certificate
// authority, or with Secrets that the master's encryption key does not open.
func (s *Snapshot) CheckCluster(master nodestate.State) error {
	const hint = "use a snapshot of this cluster, or the project that it belongs to; --force restores it all the same"
	theirs := publicKeys(s.values[rootCAKey])
	ours := publicKeys([]byte(master["/etc/kubernetes/pki/ca.crt"].Text))
	if len(theirs) == 0 {
		return badSnapshot(s.File, hint, "nothing says which cluster the snapshot is of: it has no readable kube-root-ca.crt")
	}
	if !slices.ContainsFunc(theirs, func(key string) bool { return slices.Contains(ours, key) }) {
		return badSnapshot(s.File, hint, "the snapshot is of another cluster: it has another certificate authority")
	}
	keys, err := encryptionKeys(master["/etc/kubernetes/apiserver/encryption.yaml"].Text)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		for prefix, key := range keys {
			if sealed, found := bytes.CutPrefix(s.values[name], []byte(prefix)); found && !opens(key, sealed) {
				return badSnapshot(s.File, hint, "the snapshot is of another cluster: this one's key does not open its Secrets")
			}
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

// encryptionKeys reads an EncryptionConfiguration. It returns the secretbox keys by the prefix of what they encrypt.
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
					keys["k8s:enc:secretbox:v1:"+k.Name+":"] = [32]byte(k.Secret)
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
