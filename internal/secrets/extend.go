package secrets

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// renewalHeader is on a certificate that was issued for a node which renews it by itself. A node that has an older
// certificate may lack the means to.
const renewalHeader, byNode = "Renewal", "node"

// stamp adds to the block of a new certificate what the store remembers of it.
func stamp(block *pem.Block, r Request, issued time.Time) *pem.Block {
	block.Headers[issuedHeader] = issued.UTC().Format(time.RFC3339)
	if r.SelfRenewed {
		block.Headers[renewalHeader] = byNode
	}
	return block
}

// extend signs a certificate again with the same key, if its node does the same and nothing but its age is wrong with it.
// The node's own certificate then still counts as this one. It reports whether it has done so.
func (h *holder) extend(r Request, have Credential, issued time.Time) (Credential, bool) {
	s := h.store
	signer := s.Authorities[r.Signer]
	if !r.SelfRenewed || s.expiryReason(issued, have.Certificate.NotAfter, certificateMargin) == "" ||
		have.Certificate.CheckSignatureFrom(signer.Certificate) != nil {
		return have, false
	}
	template := *have.Certificate
	template.SerialNumber, template.NotAfter = nil, capExpiry(signer.Certificate, s.Now.Add(s.CertificateLifetime))
	der, err := x509.CreateCertificate(rand.Reader, &template, signer.Certificate, have.key.Public(), signer.key)
	if err != nil {
		return have, false // replace reports it
	}
	extended, err := x509.ParseCertificate(der)
	if err != nil || s.reissueReason(extended, s.Now, r) != "" {
		return have, false
	}
	have.Certificate, have.CertificatePEM = extended, encodeCertificate(extended)
	h.put(r.Name, stamp(firstBlock([]byte(have.CertificatePEM)), r, s.Now), firstBlock([]byte(have.KeyPEM)))
	s.Issued = append(s.Issued, h.expiry(r.Name, extended))
	return have, true
}

// selfRenewed returns the holder's and the certificate's name for each that has renewalHeader, in the files that were read.
func (s *Store) selfRenewed() map[[2]string]bool {
	found := map[[2]string]bool{}
	for _, h := range s.holders {
		for _, block := range h.blocks {
			if block.Headers[renewalHeader] == byNode {
				found[[2]string{h.name, block.Headers[nameHeader]}] = true
			}
		}
	}
	return found
}
