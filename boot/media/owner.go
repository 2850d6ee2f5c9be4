package media

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
)

const clusterCAPath = "/etc/kubernetes/pki/ca.crt"

// OwnerOf identifies the cluster whose keys are in the configs. The ID is a hash of its authority's public key, which
// stays the same when the certificate is renewed. It is "" if no config is a Kubernetes node's.
func OwnerOf(nodes []render.Rendered) string {
	for _, r := range nodes {
		for _, e := range r.Config.Entries {
			if e.Name != clusterCAPath {
				continue
			}
			text, _ := e.Contents()
			if block, _ := pem.Decode(text); block != nil {
				if ca, err := x509.ParseCertificate(block.Bytes); err == nil {
					return OwnerOfCA(ca)
				}
			}
		}
	}
	return ""
}

// OwnerOfCA is OwnerOf for the cluster that has this authority.
func OwnerOfCA(ca *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(ca.RawSubjectPublicKeyInfo))
}

// CheckOwner fails if what is at path was made for another cluster than the one that would replace it.
func CheckOwner(path, oldOwner, newOwner string) error {
	if oldOwner == "" || newOwner == "" || oldOwner == newOwner {
		return nil
	}
	return diag.Errorf(diag.Pos{File: path}, "exists",
		"this holds the configs of another cluster, and may be the last copy of its keys").
		WithHint("write to another folder, or delete it if that cluster is gone").Err()
}
