package secrets

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/diag"
)

// The environment variables that name identities.
const (
	identityFilesVariable = "IMGFORGE_AGE_IDENTITY" // a list of paths
	identityTextVariable  = "IMGFORGE_AGE_KEY"      // a key itself, for CI
)

// Keyring finds the private keys that may open an encrypted store: Files if
// there are any, else those that the environment names, else those in the usual
// places. It reads each once, and only when a store is encrypted.
type Keyring struct {
	Files []string
	// Passphrase asks for the passphrase of a key. If it is nil, protected keys cannot be used.
	Passphrase func(file string) ([]byte, error)

	mutex      sync.Mutex
	identities []identity
}

type identity struct {
	source    string
	keys      []age.Identity
	protected bool
	err       error // why it cannot be used
}

type keyringKey struct{}

// WithKeyring returns a context that carries the user's keys to whatever opens the store.
func WithKeyring(ctx context.Context, k *Keyring) context.Context {
	return context.WithValue(ctx, keyringKey{}, k)
}

// KeyringOf returns the keyring that ctx carries, or nil.
func KeyringOf(ctx context.Context) *Keyring {
	k, _ := ctx.Value(keyringKey{}).(*Keyring)
	return k
}

func usualIdentityFiles() []string {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil
	}
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	return []string{
		filepath.Join(config, "imgforge", "identity"), filepath.Join(config, "age", "keys.txt"),
		filepath.Join(config, "sops", "age", "keys.txt"),
		filepath.Join(home, ".ssh", "id_ed25519"), filepath.Join(home, ".ssh", "id_rsa"),
	}
}

func (k *Keyring) load() (found []identity) {
	files, usual := k.Files, false
	if len(files) == 0 {
		if text := os.Getenv(identityTextVariable); text != "" {
			found = append(found, k.parse("$"+identityTextVariable, []byte(text)))
		}
		files = filepath.SplitList(os.Getenv(identityFilesVariable))
		if len(files)+len(found) == 0 {
			files, usual = usualIdentityFiles(), true
		}
	}
	if strings.Contains(strings.Join(files, ""), "AGE-SECRET-KEY-") || strings.Contains(strings.Join(files, ""), "PRIVATE KEY-") {
		return append(found, identity{source: "the name of an identity file",
			err: errors.New("it is a key itself, which belongs in $" + identityTextVariable)})
	}
	for _, file := range files {
		switch data, err := os.ReadFile(file); {
		case err == nil:
			found = append(found, k.parse(file, data))
		case !usual || !errors.Is(err, fs.ErrNotExist):
			found = append(found, identity{source: file, err: errors.Unwrap(err)})
		}
	}
	return found
}

// parse reads an identity. It drops the parsers' errors, as they may quote a key.
func (k *Keyring) parse(source string, data []byte) identity {
	id := identity{source: source, err: errors.New("it is not an age identity, or an Ed25519 or RSA private key for SSH")}
	if !bytes.Contains(data, []byte("PRIVATE KEY-----")) {
		if keys, err := age.ParseIdentities(bytes.NewReader(data)); err == nil {
			id.keys, id.err = keys, nil
		}
		return id
	}
	key, err := agessh.ParseIdentity(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		public := locked.PublicKey
		if public == nil { // the older PEM form hides it
			beside, _ := os.ReadFile(source + ".pub")
			if public, _, _, _, err = ssh.ParseAuthorizedKey(beside); err != nil {
				id.err = errors.New("it has a passphrase, and its .pub file is not beside it")
				return id
			}
		}
		id.protected = true
		key, err = agessh.NewEncryptedSSHIdentity(public, data, func() ([]byte, error) {
			if k.Passphrase == nil {
				return nil, errors.New("there is no terminal to ask on")
			}
			return k.Passphrase(source)
		})
	}
	if err == nil {
		id.keys, id.err = []age.Identity{key}, nil
	}
	return id
}

// noIdentity says why each of the user's keys failed.
type noIdentity []string

func (n noIdentity) Error() string {
	if len(n) == 0 {
		return "found no private key"
	}
	return strings.Join(n, "; ")
}

// open decrypts a file. It asks for a passphrase only if no other key will do.
func (k *Keyring) open(sealed []byte) ([]byte, error) {
	if _, err := age.ExtractHeader(bytes.NewReader(sealed)); err != nil {
		return nil, err
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.identities == nil {
		k.identities = k.load()
	}
	var reasons noIdentity
	for _, protected := range []bool{false, true} {
		for _, id := range k.identities {
			if id.protected != protected {
				continue
			}
			err := id.err
			if err == nil {
				var data []byte
				data, err = unseal(sealed, id.keys...)
				if err == nil {
					return data, nil
				} else if underOtherKey(err) {
					err = errors.New("it is not a recipient")
				}
			}
			reasons = append(reasons, fmt.Sprintf("%s: %v", id.source, err))
		}
	}
	return nil, reasons
}

var errNoIdentity = errors.New("no key opens the store")

func identityProblem(cause error) error {
	const hint = "name your private key with --age-identity FILE or $" +
		identityFilesVariable + "; whoever is in " + recipientsFile +
		" can add you with `imgforge secrets encrypt --recipient KEY`"
	return diag.Errorf(diag.Pos{File: vaultKeyFile}, "no-identity", "cannot open the encrypted secrets: %v", cause).
		WithHint(hint).Because(errNoIdentity).Err()
}
