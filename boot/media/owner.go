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

// OwnerOf identifies the cluster whose keys are in the configs, by its authority's key, which a renewal keeps.
// It returns "" if none is a Kubernetes node's.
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

// CheckOwner refuses to replace what is at path if it is another cluster's.
func CheckOwner(path, then, now string) error {
	if then == "" || now == "" || then == now {
		return nil
	}
	return diag.Errorf(diag.Pos{File: path}, "exists",
		"this holds the configs of another cluster, and may be the last copy of its keys").
		WithHint("write to another folder, or delete it if that cluster is gone").Err()
}
