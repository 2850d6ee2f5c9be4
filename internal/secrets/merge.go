package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitcmd"
)

// Removing a recipient puts every secret under a new key. If a git merge takes those
// secrets from one branch and vaultKeyFile from the other, that key is only in history.

// underOtherKey reports whether an error of vault.open is about a sound file that none of the vault's keys opens.
func underOtherKey(err error) bool {
	_, other := errors.AsType[*age.NoIdentityMatchError](err)
	return other
}

func (s *Store) otherKeyProblem(name string) error {
	return diag.Errorf(diag.Pos{File: vaultKeyFile}, "other-store-key",
		"this file lacks the key to %s, as after a merge of two branches that each changed the recipients", s.path(name)).
		WithHint("run `imgforge secrets repair`, which takes that key from git's history; delete nothing").Err()
}

// undecryptable returns the ciphertext, by name, of the secrets that are encrypted to a key which the vault lacks.
func (s *Store) undecryptable() (map[string][]byte, error) {
	names, err := s.stored()
	if err != nil {
		return nil, err
	}
	sealed := map[string][]byte{}
	for _, name := range names {
		data, _, err := s.readFile(s.path(name))
		if err != nil {
			return nil, err
		}
		if _, _, err := s.vault.open(data); underOtherKey(err) {
			sealed[name] = data
		}
	}
	return sealed, nil
}

// Verify fails if an encrypted store has a secret that its key file cannot open.
// It asks for no passphrase, and passes a store that the keyring cannot open without one.
func Verify(dir string, keyring *Keyring) error {
	quiet := &Keyring{}
	if keyring != nil {
		quiet.Files = keyring.Files
	}
	s, _, err := load(dir, Options{Keyring: quiet})
	switch {
	case errors.Is(err, errNoIdentity):
		return nil
	case err != nil || s.vault == nil:
		return err
	}
	sealed, err := s.undecryptable()
	if len(sealed) > 0 {
		return s.otherKeyProblem(slices.Min(slices.Collect(maps.Keys(sealed))))
	}
	return err
}

// Repaired is the outcome of Repair.
type Repaired struct {
	// Needed is false if every secret opened already.
	Needed bool
	// Recipients are those of both branches, and Dropped those of only one.
	Recipients, Dropped []Recipient
}

// Repair mends an encrypted store after a merge, with the key files in git's history. Only those who are recipients on both
// sides remain recipients, as either side may have removed the others. Every secret moves to a new key. The caller must keep
// other processes out.
func Repair(ctx context.Context, dir string, keyring *Keyring) (r Repaired, err error) {
	s, _, err := load(dir, Options{Keyring: keyring})
	if err != nil || s.vault == nil {
		return r, err
	}
	sealed, err := s.undecryptable()
	if err != nil || len(sealed) == 0 {
		return Repaired{Recipients: s.vault.recipients}, err
	}
	sides, err := s.vaultsThatOpen(ctx, sealed)
	if err != nil {
		return r, err
	}
	sides = append(sides, s.vault)
	merged := &vault{}
	for _, side := range sides {
		merged.addKeys(side.keys)
		for _, recipient := range side.recipients {
			list := &merged.recipients
			if slices.ContainsFunc(sides, func(v *vault) bool { return !slices.ContainsFunc(v.recipients, recipient.sameKey) }) {
				list = &r.Dropped
			}
			if !slices.ContainsFunc(*list, recipient.sameKey) {
				*list = append(*list, recipient)
			}
		}
	}
	r.Needed, r.Recipients = true, merged.recipients
	return r, s.moveTo(ctx, merged)
}

func (v *vault) addKeys(keys []age.Identity) {
	for _, key := range keys {
		if !slices.ContainsFunc(v.keys, func(have age.Identity) bool { return fmt.Sprint(have) == fmt.Sprint(key) }) {
			v.keys = append(v.keys, key)
		}
	}
}

// vaultsThatOpen returns the newest versions of vaultKeyFile in git that, between them, open all of sealed.
func (s *Store) vaultsThatOpen(ctx context.Context, sealed map[string][]byte) (found []*vault, err error) {
	// The reflog has the commits that a rebase or a squash has replaced.
	commits, err := gitcmd.Output(ctx, s.dir, "rev-list", "--all",
		"--reflog", "--full-history", "--date-order", "--", vaultKeyFile)
	if err != nil {
		return nil, fmt.Errorf("look for %s in git's history: %w", vaultKeyFile, err)
	}
	for commit := range strings.FieldsSeq(string(commits)) {
		v := s.vaultAt(ctx, commit)
		if v == nil {
			continue
		}
		before := len(sealed)
		maps.DeleteFunc(sealed, func(_ string, data []byte) bool {
			_, _, err := v.open(data)
			return err == nil
		})
		if len(sealed) < before {
			found = append(found, v)
		}
		if len(sealed) == 0 {
			return found, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, diag.Errorf(s.at(slices.Min(slices.Collect(maps.Keys(sealed)))), "other-store-key",
		"no %s in git's history that you can open has the key to this file", vaultKeyFile).
		WithHint("fetch the branch that the file came from, or have someone who is a recipient on both branches run this; " +
			"if the file is damaged, restore it from git or your backup").Err()
}

// vaultAt returns nil if the commit has no key file that the user can open.
func (s *Store) vaultAt(ctx context.Context, commit string) *vault {
	data, err := gitcmd.Output(ctx, s.dir, "cat-file", "blob", commit+":./"+vaultKeyFile)
	if err == nil {
		data, err = s.Keyring.open(data)
	}
	if err != nil {
		return nil
	}
	v, _ := parseVault(data)
	return v
}

// moveTo gives a vault that opens every secret a new key, and puts the store under that.
func (s *Store) moveTo(ctx context.Context, next *vault) error {
	notRecipient := diag.Errorf(diag.Pos{File: vaultKeyFile}, "no-identity", "none of your keys is a recipient on both branches").
		WithHint("have someone who is run this").Err()
	if len(next.recipients) == 0 {
		return notRecipient
	}
	if err := next.rotate(); err != nil {
		return err
	}
	keyFile, err := next.keyFile()
	if err != nil {
		return err
	}
	if _, err := s.Keyring.open(keyFile); err != nil {
		return notRecipient
	}
	s.vault = next
	// Every secret is now under a retired key, so reading it queues it to be encrypted again.
	if _, err := s.contents(); err != nil {
		return err
	}
	return runSteps(ctx, func() error { return s.rekey(next, keyFile, nil) }, s.Commit, s.writeGitFiles)
}
