package secrets

import (
	"crypto/rand"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// Token is a bootstrap token, with which any machine of a role can join.
type Token struct {
	Role    string    `json:"-"`
	ID      string    `json:"id"`
	Secret  string    `json:"secret"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
	// Previous is the token that this one replaced because this machine's clock said that it was about to expire.
	Previous *Token `json:"previous,omitempty"`
}

// Bearer returns the token as a kubeconfig holds it.
func (t Token) Bearer() string { return t.ID + "." + t.Secret }

var bearerPattern = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

func tokenFile(role string) string { return tokensDir + "/" + role + ".json" }

// storedToken reads a role's token. If its predecessor is not about to expire after all, the clock was wrong when that was
// replaced, and the predecessor is returned.
func (s *Store) storedToken(role string) (t Token, found bool, err error) {
	t.Role = role
	data, found, err := s.read(tokenFile(role))
	if found && (json.Unmarshal(data, &t) != nil || !bearerPattern.MatchString(t.Bearer())) {
		return t, false, diag.Errorf(s.at(tokenFile(role)), "damaged-secret", "the token of the role %s is damaged", role).
			WithHint("restore the file from your backup, or delete it to have a new token made").Err()
	}
	if previous := t.Previous; previous != nil && s.tokenExpiryReason(*previous) == "" {
		t = *previous
		t.Role = role
	}
	return t, found, err
}

func (s *Store) tokenExpiryReason(t Token) string {
	return s.expiryReason(t.Issued, t.Expires, tokenMargin)
}

// Token returns a role's token, making or reissuing it if it must.
func (s *Store) Token(role string) (*Token, error) {
	t, found, err := s.storedToken(role)
	const tellCluster = "; a running cluster learns it from `imgforge apply --role master`"
	const reissued = "reissued the bootstrap token of the role %s: %s" + tellCluster
	switch {
	case err != nil:
		return nil, err
	case !found:
		if s.exists(s.path(nodesDir)) { // else no master can be running
			s.noticef("made a bootstrap token for the role %s"+tellCluster, role)
		}
		return s.newToken(role, nil)
	case slices.Contains(s.Rotations.RevokedTokens, t.ID):
		return s.newToken(role, nil)
	case s.tokenExpiryReason(t) != "":
		s.noticef(reissued, role, s.tokenExpiryReason(t))
		t.Previous = nil
		return s.newToken(role, &t)
	case t.Expires.Sub(t.Issued) != s.TokenLifetime:
		s.noticef(reissued, role, "pki.tokenLifetime changed")
		return s.newToken(role, nil)
	}
	return &t, nil
}

func (s *Store) tokenExpiry(t Token) Expiry {
	return Expiry{KindToken, t.Role, tokenName, s.path(tokenFile(t.Role)), t.Expires, t.Issued.Add(-backdate)}
}

func (s *Store) newToken(role string, previous *Token) (*Token, error) {
	now := s.Now.UTC().Truncate(time.Second)
	t := Token{role, strings.ToLower(rand.Text()[:6]), strings.ToLower(rand.Text()[:16]), now, now.Add(s.TokenLifetime), previous}
	data, err := json.MarshalIndent(t, "", "  ")
	if err != nil {
		return nil, err
	}
	s.queue(tokenFile(role), append(data, '\n'))
	s.Issued = append(s.Issued, s.tokenExpiry(t))
	return &t, nil
}
