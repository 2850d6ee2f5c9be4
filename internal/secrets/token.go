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

// Token returns a role's token. Unless one is needed, it returns only a stored
// one that is still good, and otherwise nil.
func (s *Store) Token(role string, needed bool) (*Token, error) {
	file := tokensDir + "/" + role + ".json"
	data, found, err := s.read(file)
	if err != nil {
		return nil, err
	}
	t := Token{Role: role}
	if found && (json.Unmarshal(data, &t) != nil || !bearerPattern.MatchString(t.Bearer())) {
		return nil, diag.Errorf(diag.Pos{File: file}, "damaged-secret", "the token of the role %s is damaged", role).
			WithHint("restore the file from your backup, or delete it to have a new token made").Err()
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
	now := s.Now.UTC().Truncate(time.Second)
	t = Token{role, strings.ToLower(rand.Text()[:6]), strings.ToLower(rand.Text()[:16]), now, now.Add(s.TokenLifetime)}
	if data, err = json.MarshalIndent(t, "", "  "); err != nil {
		return nil, err
	}
	s.pending[file] = append(data, '\n')
	return &t, nil
}
