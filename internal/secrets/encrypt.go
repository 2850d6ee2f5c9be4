package secrets

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

// Change is a change to a store's recipients.
type Change struct {
	Add []Recipient
	// Remove names each by its Key, or else by its Comment.
	Remove []Recipient
	// Force allows a set of recipients that none of the user's keys is in.
	Force bool
}

// Encrypt encrypts a plain store, changes the recipients of an encrypted one, or finishes either after an interruption. It
// returns the recipients.
//
// Each change takes effect with a single rename, of vaultDir or of vaultKeyFile. A plain file is deleted only after its
// encrypted copy has been read back.
func (s *Store) Encrypt(ctx context.Context, change Change) ([]Recipient, error) {
	contents, err := s.contents()
	if err != nil {
		return nil, err
	}
	next, keyFile, err := s.nextVault(change)
	if err != nil {
		return nil, err
	}
	steps := []func() error{
		func() error { return s.rekey(next, keyFile, contents) },
		s.Commit,
		s.writeGitFiles,
		func() error { return s.removePlain(ctx) },
	}
	if s.vault == nil {
		steps[0] = func() error { return s.createVault(ctx, next, keyFile, contents) }
	}
	if err := runSteps(ctx, steps...); err != nil {
		return nil, err
	}
	s.dropFixedWarnings()
	return next.recipients, nil
}

// Decrypt makes the store plain again.
func (s *Store) Decrypt(ctx context.Context) error {
	contents, err := s.contents()
	if err != nil {
		return err
	}
	if _, err := s.plainCopies(); err != nil {
		return err
	}
	encrypted := s.vault != nil
	if encrypted {
		s.vault = nil
		maps.Copy(s.pending, contents)
	}
	s.dropFixedWarnings()
	return runSteps(ctx,
		func() error { return s.commitFolder(storeDir, nil) }, // this closes the folder to other users
		s.Commit,
		func() error {
			if !encrypted {
				return nil
			}
			trash, err := atomicfile.TempDir(s.onDisk(storeDir))
			if err != nil {
				return err
			}
			return errors.Join(os.Rename(s.onDisk(vaultDir), filepath.Join(trash, "old")), atomicfile.SyncDir(s.onDisk(storeDir)))
		},
		func() error {
			s.pending[ignoreFile] = []byte(ignorePlain)
			return s.Commit()
		})
}

func runSteps(ctx context.Context, steps ...func() error) error {
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// errUnprotected is the cause of the warnings about a store's protection, which Encrypt and Decrypt both put right.
var errUnprotected = errors.New("the store is not protected as it should be")

// dropFixedWarnings drops the warnings that a finished change has made untrue.
func (s *Store) dropFixedWarnings() {
	s.Warnings = s.Warnings.Without(errUnprotected)
}

// nextVault returns the vault after a change, and its key file if that changes.
func (s *Store) nextVault(change Change) (next *vault, keyFile []byte, err error) {
	now := vault{}
	if s.vault != nil {
		now = *s.vault
	}
	next = &vault{keys: now.keys}
	if next.recipients, err = s.applyChange(now.recipients, change); err != nil {
		return nil, nil, err
	}
	if slices.EqualFunc(now.recipients, next.recipients, func(a, b Recipient) bool { return a.String() == b.String() }) {
		return next, nil, nil
	}
	if s.vault == nil ||
		slices.ContainsFunc(now.recipients, func(r Recipient) bool { return !slices.ContainsFunc(next.recipients, r.sameKey) }) {
		if err := next.rotate(); err != nil {
			return nil, nil, err
		}
	}
	keyFile, err = next.keyFile()
	if err != nil || change.Force {
		return next, keyFile, err
	}
	if _, err := s.Keyring.open(keyFile); err != nil {
		return nil, nil, diag.Errorf(diag.Pos{}, "no-identity", "you could not open the store afterwards: %v", err).
			WithHint("keep your own key among the recipients, " +
				"and name its private half with --age-identity; --force hands the store over to others").Err()
	}
	return next, keyFile, nil
}

func (r Recipient) sameKey(other Recipient) bool { return r.Key == other.Key }

func (s *Store) applyChange(now []Recipient, change Change) ([]Recipient, error) {
	refuse := func(hint, format string, args ...any) ([]Recipient, error) {
		return nil, diag.Errorf(diag.Pos{}, "bad-recipient", format, args...).WithHint("%s", hint).Err()
	}
	next := slices.Clone(now)
	listed, _ := Recipients(s.dir) // the public list still has the recipients of an interrupted removal
	for _, gone := range change.Remove {
		named := func(r Recipient) bool {
			return r.sameKey(gone) || gone.Key == "" && r.Comment != "" && r.Comment == gone.Comment
		}
		if !slices.ContainsFunc(slices.Concat(now, listed), named) {
			return refuse("`imgforge secrets status` lists them", "%.100q is not a recipient", gone.String())
		}
		next = slices.DeleteFunc(next, named)
	}
	for _, r := range change.Add {
		if i := slices.IndexFunc(next, r.sameKey); i < 0 {
			next = append(next, r)
		} else if r.Comment != "" {
			next[i] = r
		}
	}
	switch {
	case len(next) == 0:
		return refuse("name a public key, as in `--recipient ~/.ssh/id_ed25519.pub`", "the store would have no recipient")
	case slices.ContainsFunc(next, func(r Recipient) bool { return r.postQuantum() != next[0].postQuantum() }):
		return refuse("use age1pq keys for all recipients or for none", "age does not mix post-quantum recipients with others")
	}
	return next, nil
}

// createVault writes the encrypted store under a temporary name, and renames it to vaultDir.
func (s *Store) createVault(ctx context.Context, v *vault, keyFile []byte, contents map[string][]byte) error {
	if err := s.commitFolder(storeDir, s.pendingByFolder()[storeDir]); err != nil {
		return err
	}
	temp, err := atomicfile.TempDir(s.onDisk(storeDir))
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	staged := &Store{dir: temp, vault: v, pending: maps.Clone(contents)}
	staged.pending[vaultKeyFile], staged.pending[recipientsFile] = keyFile, listRecipients(v.recipients)
	return runSteps(ctx, staged.Commit, func() error {
		_ = os.Remove(s.onDisk(vaultDir)) // an empty one; any other fails the rename
		if err := os.Rename(staged.onDisk(vaultDir), s.onDisk(vaultDir)); err != nil {
			return err
		}
		s.vault, s.newCluster = v, nil
		maps.DeleteFunc(s.pending, func(name string, _ []byte) bool { return isSecret(name) })
		return atomicfile.SyncDir(s.onDisk(storeDir))
	})
}

// rekey replaces the key file, and queues every secret if there is a new key.
func (s *Store) rekey(next *vault, keyFile []byte, contents map[string][]byte) error {
	if keyFile != nil {
		if err := atomicfile.Write(s.onDisk(vaultKeyFile), keyFile, 0o600); err != nil {
			return err
		}
	}
	if len(next.keys) > len(s.vault.keys) {
		maps.Copy(s.pending, contents)
	}
	s.vault = next
	return nil
}

// plainCopies lists the plain files that an encrypted store still has. It fails if one differs from its encrypted copy.
func (s *Store) plainCopies() ([]string, error) {
	if s.vault == nil {
		return nil, nil
	}
	names, err := s.plainFiles()
	if err != nil {
		return nil, err
	}
	var problems diag.List
	for _, name := range names {
		plain, _, errPlain := s.readFile(name)
		secret, found, err := s.read(name)
		if err := errors.Join(errPlain, err); err != nil {
			return nil, err
		}
		if !found || !bytes.Equal(plain, secret) {
			problems.Add(diag.Errorf(diag.Pos{File: name}, "exposed-secrets",
				"the encrypted store does not hold what this plain file does").
				WithHint("imgforge uses only the encrypted store: delete the file or move it away, and run this again"))
		}
	}
	return names, problems.Err()
}

func (s *Store) removePlain(ctx context.Context) error {
	names, err := s.plainCopies()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := runSteps(ctx, func() error { return os.Remove(s.onDisk(name)) }); err != nil {
			return err
		}
	}
	for _, folder := range secretDirs {
		for _, dir := range []string{folder, sealedPath(folder)} {
			if err := atomicfile.Sweep(s.onDisk(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		_ = os.Remove(s.onDisk(folder)) // if it is there and empty
	}
	entries, err := os.ReadDir(s.onDisk(storeDir))
	for _, entry := range entries {
		if name := path.Join(storeDir, entry.Name()); name != vaultDir &&
			name != versionFile && !strings.HasPrefix(entry.Name(), ".") {
			s.noticef("%s is not part of the store: it stays unencrypted, and git ignores it", name)
		}
	}
	return err
}
