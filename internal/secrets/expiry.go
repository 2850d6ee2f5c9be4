package secrets

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// Kind says whose a certificate or token is.
type Kind string

// The kinds.
const (
	KindAuthority Kind = "authority"
	KindNode      Kind = "node"
	KindUser      Kind = "user"
	KindToken     Kind = "token"
)

// Expiry is when one certificate or token ends.
type Expiry struct {
	Kind    Kind      `json:"kind"`
	Holder  string    `json:"holder"` // a node, user or role; empty for an authority
	Name    string    `json:"name"`
	File    string    `json:"file"`
	Expires time.Time `json:"expires"`
	// NotBefore is when it starts to be valid, if that is known.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

const tokenName = "bootstrap-token"

// Inventory is what a store holds that expires.
type Inventory struct {
	// SelfRenewed has the holder's and the certificate's name of each that was issued for a node which renews it.
	SelfRenewed map[[2]string]bool

	Expiries    []Expiry
	Authorities []*x509.Certificate // the former ones too
	// Dropped is when each subject's former key was last dropped.
	Dropped map[Subject]time.Time
}

// Inspect reads a store without validating or changing it, so it works on one that has expired.
func Inspect(dir string, keyring *Keyring, now time.Time) (inventory Inventory, err error) {
	s, _, err := load(dir, Options{Keyring: keyring, Now: now})
	if err != nil {
		return inventory, err
	}
	if !s.exists(s.path(clusterDir)) {
		return inventory, s.absent()
	}
	s.Rotations, err = s.readRotations()
	if err != nil {
		return inventory, err
	}
	inventory.Dropped = map[Subject]time.Time{}
	for subject, history := range s.Rotations.History {
		inventory.Dropped[subject] = history.Dropped
		for _, former := range history.Former {
			inventory.Authorities = append(inventory.Authorities, certificatesIn([]byte(former.Public))...)
		}
	}
	for _, a := range Authorities {
		name := clusterDir + "/" + string(a) + ".crt"
		data, _, err := s.readInUse(string(a) + ".crt")
		if err != nil {
			return inventory, err
		}
		certificate, err := x509.ParseCertificate(firstBlock(data).Bytes)
		if err != nil {
			return inventory, diag.Errorf(s.at(name), "lost-authority",
				"this secret cannot be replaced, and it is missing or damaged").WithHint(restoreHint).Err()
		}
		inventory.Authorities = append(inventory.Authorities, certificate)
		inventory.Expiries = append(inventory.Expiries,
			Expiry{KindAuthority, "", string(a), s.path(name), certificate.NotAfter, certificate.NotBefore})
	}
	names, err := s.stored()
	if err != nil {
		return inventory, err
	}
	for _, name := range names {
		found, err := s.expiriesIn(name)
		if err != nil {
			return inventory, err
		}
		inventory.Expiries = append(inventory.Expiries, found...)
	}
	inventory.SelfRenewed = s.selfRenewed()
	return inventory, nil
}

// absent explains a store that has no authorities.
func (s *Store) absent() error {
	if err := s.refuseSecondCluster(); err != nil {
		return err
	}
	return diag.Errorf(diag.Pos{File: storeDir}, "missing-file", "this project has no secrets yet").
		WithHint("`imgforge render` makes them; or name the project with -C").Err()
}

func (s *Store) expiriesIn(name string) (found []Expiry, err error) {
	dir, owner := path.Dir(name), strings.TrimSuffix(path.Base(name), path.Ext(name))
	if dir == tokensDir && path.Ext(name) == ".json" {
		t, _, err := s.storedToken(owner)
		return []Expiry{s.tokenExpiry(t)}, err
	}
	if path.Ext(name) != ".pem" {
		return nil, nil
	}
	h, err := s.holder(dir, owner)
	if err != nil {
		return nil, err
	}
	for _, block := range h.blocks {
		if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, h.damaged(errors.New("a certificate cannot be read"))
			}
			found = append(found, h.expiry(block.Headers[nameHeader], certificate))
		}
	}
	return found, nil
}

func (h *holder) expiry(name string, c *x509.Certificate) Expiry {
	kind := KindNode
	if path.Dir(h.file) == usersDir {
		kind = KindUser
	}
	return Expiry{kind, h.name, name, h.store.path(h.file), c.NotAfter, c.NotBefore}
}

// RenewNode reissues those of a node's certificates that expire before the given time, and any that Store.Node would reissue.
// It does nothing for a node that has no keys yet.
func (s *Store) RenewNode(name string, requests []Request, before time.Time) error {
	return s.renew(nodesDir, name, requests, before)
}

// RenewUser is RenewNode for a person.
func (s *Store) RenewUser(r Request, before time.Time) error {
	r.forUser = true
	return s.renew(usersDir, r.Name, []Request{r}, before)
}

func (s *Store) renew(dir, name string, requests []Request, before time.Time) error {
	h, err := s.holder(dir, name)
	if err == nil && len(h.blocks) > 0 {
		h.renewBefore = before
		_, err = h.credentials(requests)
		h.renewBefore = time.Time{}
	}
	return err
}

// RenewToken is RenewNode for a role's token.
func (s *Store) RenewToken(role string, before time.Time) error {
	t, found, err := s.storedToken(role)
	if found && t.Expires.Before(before) {
		_, err = s.newToken(role, nil)
	}
	return err
}

// renewAuthority signs an authority's certificate again with the same key and
// subject, so that all that the old one signed still verifies.
func (s *Store) renewAuthority(name Authority) error {
	credential := s.Authorities[name]
	if _, own := s.Own[name]; own || !selfSigned(credential.Certificate) {
		s.noticef("%s is your own authority: renew its certificate with the same key and subject, "+
			"and name it under `pki` in cluster.yaml", name)
		return nil
	}
	template := *credential.Certificate
	valid := s.fromNow(backdate, authorityLifetime).covering(credential.Certificate)
	template.SerialNumber, template.NotBefore, template.NotAfter = nil, valid.from, valid.until
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, credential.key.Public(), credential.key)
	if err == nil {
		credential.Certificate, err = x509.ParseCertificate(der)
	}
	if err != nil {
		return fmt.Errorf("renew %s: %w", name, err)
	}
	file := clusterDir + "/" + string(name) + ".crt"
	renewed := credential.Certificate
	s.keepRenewed(name, renewed)
	s.Issued = append(s.Issued, Expiry{KindAuthority, "", string(name), s.path(file), renewed.NotAfter, renewed.NotBefore})
	return nil
}
