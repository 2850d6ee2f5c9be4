package secrets

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// This file has the steps of a rotation. Each commits the store.

func cannotRotate(at diag.Pos, hint, format string, args ...any) error {
	return diag.Errorf(at, "rotation", format, args...).WithHint("%s", hint).Err()
}

// NewRotation returns the rotation of a subject that is under way, or else a new one, and stores nothing. A new authority
// must be able to issue those of the requests that are for it.
func (s *Store) NewRotation(subject Subject, requests []Request) (r Rotation, err error) {
	if current := s.Rotations.Current; current != nil && current.Subject != subject {
		return r, cannotRotate(diag.Pos{}, "run `imgforge certs rotate "+string(current.Subject)+"` first",
			"the rotation of %s is unfinished, in the phase %s", current.Subject, current.Phase)
	} else if current != nil {
		return *current, nil
	}
	r = Rotation{Subject: subject, Phase: Trust, Old: s.Accepted(subject)[0]}
	switch subject {
	case Encryption:
		// A random name cannot be that of a key which another copy of the store has made.
		r.New = Key{Name: "key-" + s.Now.UTC().Format("20060102") + "-" + rand.Text()[:6], Private: newEncryptionKey()}
	case ServiceAccount:
		_, r.New.Private, err = newKey(s.Algorithm)
		if err == nil {
			r.New.Public, err = publicHalf(r.New.Private)
		}
	default:
		r.New, err = s.nextAuthority(Authority(subject), requests)
	}
	return r, err
}

// nextAuthority returns the authority that the user brings, or else makes one.
func (s *Store) nextAuthority(name Authority, requests []Request) (Key, error) {
	own, isOwn := s.Own[name]
	if !isOwn {
		// The serial number gives it a subject of its own, as some programs keep one authority for each subject.
		made, err := s.selfSign(name.CommonName(), rand.Text()[:10])
		return Key{Public: made.CertificatePEM, Private: made.KeyPEM}, err
	}
	loaded, err := own.load()
	key := Key{Public: loaded.CertificatePEM, Private: loaded.KeyPEM}
	if err == nil {
		loaded, err = key.Credential()
	}
	current := s.Authorities[name]
	unchanged := findSameAuthority(own.Certificate, current) != nil // the present key's file may be long gone
	if err == nil {
		unchanged = keyMatches(current.Certificate, loaded.key)
	}
	if unchanged {
		return key, cannotRotate(own.CertificatePos,
			"name a new authority's certificate and key here; or remove the setting, to have imgforge make one",
			"%s is your own authority, and this is still its present key", name)
	} else if err != nil {
		return key, err
	}
	return key, s.checkNextAuthority(name, loaded, requests)
}

func (s *Store) checkNextAuthority(name Authority, next Credential, requests []Request) error {
	at := s.Own[name].CertificatePos
	if from, until := next.Certificate.NotBefore, next.Certificate.NotAfter; s.Now.Before(from) || !s.Now.Before(until) {
		return cannotRotate(at, "check this machine's clock, or bring another",
			"the new authority is valid only from %s to %s", Date(from), Date(until))
	} else if !validIfRoot(next.Certificate) {
		return cannotRotate(at, "bring another", "the new authority's certificate is damaged: its signature is wrong")
	}
	for _, other := range Authorities {
		for _, key := range s.Ever(Subject(other)) {
			if keyMatches(certificatesIn([]byte(key.Public))[0], next.key) {
				return cannotRotate(at, "bring one with a new key", "this cluster has used that key already, for %s", other)
			}
		}
	}
	for _, r := range requests {
		if r.Signer != name {
			continue
		}
		if _, err := s.issueBy(next, r, s.fromNow(backdate, time.Hour)); err != nil {
			return err
		}
	}
	return nil
}

// errRotationMoved is the answer to a command whose rotation another command has taken further.
var errRotationMoved = errors.New("another command has changed the rotation in secrets/ meanwhile")

// Begin stores the first phase of what NewRotation has returned.
func (s *Store) Begin(r Rotation) error {
	if s.Rotations.Current != nil || s.Accepted(r.Subject)[0] != r.Old {
		return errRotationMoved
	}
	if err := s.useThirdFormat(); err != nil {
		return err
	}
	if r.Subject == Subject(CA) {
		if err := s.revokeTokens(); err != nil {
			return err
		}
	}
	former := r.Old
	if r.Subject != Encryption {
		former.Private = ""
	}
	if s.Rotations.History == nil {
		s.Rotations.History = map[Subject]History{}
	}
	history := s.Rotations.History[r.Subject]
	history.Former = append(history.Former, former)
	s.Rotations.History[r.Subject], s.Rotations.Current = history, &r
	return s.enter(Trust)
}

// revokeTokens has every bootstrap token replaced, as each would get its holder a certificate from the new CA.
func (s *Store) revokeTokens() error {
	roles, err := s.namesIn(tokensDir, ".json")
	for _, role := range roles {
		token, _, err := s.storedToken(role)
		if err != nil {
			return err
		}
		s.Rotations.RevokedTokens = append(s.Rotations.RevokedTokens, token.ID)
	}
	return err
}

func (s *Store) enter(phase Phase) error {
	r := s.Rotations.Current
	history := s.Rotations.History[r.Subject]
	r.Phase, r.Applied = phase, time.Time{}
	history.Steps++
	if phase == Drop {
		history.Dropped = s.Now.UTC()
		for i := range history.Former {
			history.Former[i].Readmitted = false
		}
	}
	s.Rotations.History[r.Subject] = history
	return s.commitRotations()
}

func (s *Store) commitRotations() error {
	s.queueRotations()
	if err := s.loadCluster(); err != nil {
		return err
	}
	return s.Commit()
}

// isAt reports whether the store has this rotation, in the same phase.
func (s *Store) isAt(r Rotation) bool {
	current := s.Rotations.Of(r.Subject)
	return current != nil && current.Phase == r.Phase && current.New.Private == r.New.Private
}

// NoteApplied stores when the cluster was seen to have the phase that r is in.
func (s *Store) NoteApplied(r Rotation, at time.Time) error {
	if !s.isAt(r) {
		return errRotationMoved
	}
	s.Rotations.Current.Applied = at.UTC()
	return s.commitRotations()
}

// Advance stores the phase after the one that r is in. After the last phase, it ends the rotation.
func (s *Store) Advance(r Rotation) error {
	if !s.isAt(r) {
		return errRotationMoved
	}
	if phases := r.Subject.Phases(); r.Phase != Drop {
		return s.enter(phases[slices.Index(phases, r.Phase)+1])
	}
	// These files change one by one, so they do that while the rotation still takes their place.
	for name, data := range filesOf(r.Subject, s.Rotations.Current.New) {
		s.pending[clusterDir+"/"+name] = data
	}
	if err := s.Commit(); err != nil {
		return err
	}
	if r.Subject == Encryption {
		s.Rotations.EncryptionKeyName = r.New.Name
	}
	s.Rotations.Current = nil
	return s.commitRotations()
}

// Readmit gives former encryption keys back to the masters' configs, for reading only, until the next rotation drops them.
func (s *Store) Readmit(names []string) error {
	former := s.Rotations.History[Encryption].Former
	for _, name := range names {
		i := slices.IndexFunc(former, func(k Key) bool { return k.Name == name })
		if i < 0 {
			return fmt.Errorf("the store has no former encryption key called %s", name)
		}
		former[i].Readmitted = true
	}
	if r := s.Rotations.Of(Encryption); r != nil && r.Phase == Drop { // the Secrets have to be rewritten again
		return s.enter(Switch)
	}
	history := s.Rotations.History[Encryption]
	history.Steps++ // so that a copy of the store from before cannot take the keys away again
	s.Rotations.History[Encryption] = history
	return s.commitRotations()
}
