package secrets

import (
	"crypto/rand"
	"encoding/json"
	"regexp"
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
}

// Bearer returns the token as a kubeconfig holds it.
func (t Token) Bearer() string { return t.ID + "." + t.Secret }

var bearerPattern = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

func tokenFile(role string) string { return tokensDir + "/" + role + ".json" }

func (s *Store) storedToken(role string) (t Token, found bool, err error) {
	t.Role = role
	data, found, err := s.read(tokenFile(role))
	if found && (json.Unmarshal(data, &t) != nil || !bearerPattern.MatchString(t.Bearer())) {
		return t, false, diag.Errorf(s.at(tokenFile(role)), "damaged-secret", "the token of the role %s is damaged", role).
			WithHint("restore the file from your backup, or delete it to have a new token made").Err()
	}
	return t, found, err
}

// Token returns a role's token. Unless one is needed, it returns only a stored
// one that is still good, and otherwise nil.
func (s *Store) Token(role string, needed bool) (*Token, error) {
	t, found, err := s.storedToken(role)
	if err != nil {
		return nil, err
	}
	reason := ""
	if !s.Now.Before(t.Expires) {
		reason = "it expired on " + Date(t.Expires)
	} else if t.Expires.Sub(t.Issued) != s.TokenLifetime {
		reason = "pki.tokenLifetime changed"
	}
	switch {
	case reason == "":
		return &t, nil
	case !needed:
		return nil, nil
	case found:
		s.noticef("reissued the bootstrap token of the role %s: %s; a running cluster needs the new one: kubectl create -f %[1]s.token.yaml", role, reason)
	}
	return s.newToken(role)
}

func (s *Store) newToken(role string) (*Token, error) {
	now := s.Now.UTC().Truncate(time.Second)
	t := Token{role, strings.ToLower(rand.Text()[:6]), strings.ToLower(rand.Text()[:16]), now, now.Add(s.TokenLifetime)}
	data, err := json.MarshalIndent(t, "", "  ")
	if err != nil {
		return nil, err
	}
	s.pending[tokenFile(role)] = append(data, '\n')
	s.Issued = append(s.Issued, Expiry{KindToken, role, tokenName, s.path(tokenFile(role)), t.Expires})
	return &t, nil
}
