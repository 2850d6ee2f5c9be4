package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/imgforge/imgforge/internal/diag"
)

const (
	vaultDir        = "secrets/encrypted"
	vaultKeyFile    = vaultDir + "/key.age"
	recipientsFile  = vaultDir + "/recipients.txt"
	attributesFile  = vaultDir + "/.gitattributes"
	sealedSuffix    = ".age"
	recipientPrefix = "# recipient: "
)

// vault is what vaultKeyFile holds: an age identity file, with the recipients in
// its comments. Secrets are encrypted to its first key, and only this one file to
// the recipients, so a user's key is used once however many nodes there are.
//
// The recipients are kept inside so that nobody becomes one by editing a list.
// Retired keys stay, for files that an interruption or a git branch left behind.
type vault struct {
	keys       []age.Identity // the newest first
	recipients []Recipient
}

func parseVault(text []byte) (*vault, error) {
	keys, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("it holds no key") // the parser's error may quote one
	}
	v := &vault{keys: keys}
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, recipientPrefix); ok {
			r, err := ParseRecipient(rest)
			if err != nil {
				return nil, err
			}
			v.recipients = append(v.recipients, r)
		}
	}
	return v, nil
}

// keyFile returns the contents of vaultKeyFile.
func (v *vault) keyFile() ([]byte, error) {
	var text bytes.Buffer
	var to []age.Recipient
	for _, r := range v.recipients {
		fmt.Fprintf(&text, "%s%s\n", recipientPrefix, r)
		to = append(to, r.age)
	}
	for _, key := range v.keys {
		fmt.Fprintln(&text, key)
	}
	return seal(text.Bytes(), to...)
}

// rotate makes a new key, to which secrets are encrypted from now on. If the recipients' keys are post-quantum, so is the new
// one, as it would otherwise be the weak point.
func (v *vault) rotate() (err error) {
	var key age.Identity
	if v.recipients[0].postQuantum() {
		key, err = age.GenerateHybridIdentity()
	} else {
		key, err = age.GenerateX25519Identity()
	}
	v.keys = slices.Concat([]age.Identity{key}, v.keys)
	return err
}

func (r Recipient) postQuantum() bool {
	_, hybrid := r.age.(*age.HybridRecipient)
	return hybrid
}

func (v *vault) seal(data []byte) ([]byte, error) {
	if key, ok := v.keys[0].(*age.HybridIdentity); ok {
		return seal(data, key.Recipient())
	}
	return seal(data, v.keys[0].(*age.X25519Identity).Recipient()) // age parses no third kind
}

// open decrypts a secret, and reports whether that took a retired key.
func (v *vault) open(sealed []byte) (data []byte, retired bool, err error) {
	data, err = unseal(sealed, v.keys[0])
	if !underOtherKey(err) || len(v.keys) == 1 {
		return data, false, err
	}
	data, err = unseal(sealed, v.keys[1:]...)
	return data, true, err
}

func seal(data []byte, to ...age.Recipient) ([]byte, error) {
	r, err := age.EncryptReader(bytes.NewReader(data), to...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func unseal(sealed []byte, keys ...age.Identity) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(sealed), keys...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// unlock opens the vault, if the store is encrypted.
func (s *Store) unlock() error {
	lost := func(why string) error {
		return diag.Errorf(diag.Pos{File: vaultKeyFile}, "lost-authority",
			"this file is the key to every secret, and it is %s", why).
			WithHint("restore it from git or your backup").Err()
	}
	sealed, found, err := s.readFile(vaultKeyFile)
	switch {
	case err != nil:
		return err
	case !found && s.exists(vaultDir+"/cluster"):
		return lost("missing")
	case !found:
		return nil
	}
	text, err := s.Keyring.open(sealed)
	if _, locked := errors.AsType[noIdentity](err); locked {
		return identityProblem(err)
	}
	if err == nil {
		s.vault, err = parseVault(text)
	}
	if err != nil {
		return lost("damaged")
	}
	return nil
}

// checkVault warns of a change that was interrupted, or made by hand.
func (s *Store) checkVault() error {
	const finish = "run `imgforge secrets encrypt` to finish what was interrupted"
	plain, err := s.plainFiles()
	if len(plain) > 0 {
		s.Warnings.Add(diag.Warnf(diag.Pos{File: plain[0]}, "exposed-secrets",
			"the store is encrypted, yet this file is not (%d in all)", len(plain)).WithHint(finish).Because(errUnprotected))
	}
	listed, _ := Recipients(s.dir) // one that cannot be read differs too
	if !slices.EqualFunc(listed, s.vault.recipients, Recipient.sameKey) {
		s.Warnings.Add(diag.Warnf(diag.Pos{File: recipientsFile}, "bad-recipient",
			"these are not the recipients that the store is encrypted to").
			WithHint("%s; only its --recipient and --remove change them", finish).Because(errUnprotected))
	}
	return err
}

// IsEncrypted reports whether the project in dir has an encrypted store.
func IsEncrypted(dir string) bool { return (&Store{dir: dir}).exists(vaultKeyFile) }

// Recipients returns the public list of an encrypted store, which needs no key,
// or nil if the store is not encrypted.
func Recipients(dir string) ([]Recipient, error) {
	if !IsEncrypted(dir) {
		return nil, nil
	}
	text, _, err := (&Store{dir: dir}).readFile(recipientsFile)
	if err != nil {
		return nil, err
	}
	return ParseRecipients(recipientsFile, string(text))
}
