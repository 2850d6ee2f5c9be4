package render

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// LockSecrets waits until no other process uses the project's secrets, and keeps others out until Unlock or Close.
func (w *Workspace) LockSecrets(ctx context.Context) (err error) {
	if w.unlock == nil {
		w.unlock, err = atomicfile.Lock(ctx, w.dir)
	}
	return err
}

// openSecrets locks and opens the store, with the keyring that ctx carries.
func (w *Workspace) openSecrets(ctx context.Context) (*secrets.Store, error) {
	return w.openRenewing(ctx, time.Time{})
}

// openToCommit is openSecrets for a caller that will write the store. It refuses to make a new cluster's secrets if the output
// folder has an earlier cluster's configs.
func (w *Workspace) openToCommit(ctx context.Context) (*secrets.Store, error) {
	w.ignoreOwnKeys(ctx)
	store, err := w.openSecrets(ctx)
	if err != nil {
		return nil, err
	}
	return store, w.refuseSecondCluster(ctx, store)
}

// ignoreOwnKeys has git ignore the keys of the user's own authorities. A failure is only a warning, because the files are the
// user's, and git may hold them through an encrypting filter.
func (w *Workspace) ignoreOwnKeys(ctx context.Context) {
	for _, own := range w.Project.PKI.Authorities {
		path, err := w.resolveOwn(own.Key)
		if err != nil {
			continue // the key is needed only for the first render, so it may be gone
		}
		dir := filepath.Dir(path)
		if !filepath.IsLocal(own.Key.Value) && !gitignore.InRepository(dir) {
			continue
		}
		err = gitignore.Files(ctx, dir, filepath.Base(path))
		if problems, _ := errors.AsType[diag.List](err); problems != nil {
			problems[0].Severity = diag.Warning
			w.Warnings.Add(problems[0])
		} else if err != nil {
			w.Warnings.Add(diag.Warnf(own.Key.Pos, "key-in-git", "%v", err).
				WithHint("move the key away: it is read only when secrets/ is made"))
		}
	}
}

// openRenewing is openSecrets, and also renews the authorities that expire before the given time.
func (w *Workspace) openRenewing(ctx context.Context, before time.Time) (*secrets.Store, error) {
	if err := w.LockSecrets(ctx); err != nil {
		return nil, err
	}
	pki := w.Project.PKI
	options := secrets.Options{
		Now: w.now, Algorithm: pki.Algorithm, CertificateLifetime: pki.CertificateLifetime, TokenLifetime: pki.TokenLifetime,
	}
	options.Keyring, options.RenewAuthoritiesBefore, options.Rotating = secrets.KeyringOf(ctx), before, w.rotating
	options.Own = map[secrets.Authority]secrets.OwnAuthority{}
	var problems diag.List
	for name, f := range pki.Authorities {
		certificate, missing := w.readOwn(f.Certificate)
		problems.Add(missing...)
		options.Own[secrets.Authority(name)] = secrets.OwnAuthority{
			Certificate: certificate, CertificateName: projectfs.Join(".", f.Certificate.Value),
			CertificatePos: f.Certificate.Pos, KeyPos: f.Key.Pos,
			ReadKey: func() ([]byte, error) {
				key, missing := w.readOwn(f.Key)
				return key, missing.Err()
			},
		}
	}
	if problems != nil {
		return nil, problems
	}
	return secrets.Open(w.dir, options)
}

// resolveOwn finds a file of the user's own authority, which may well be kept outside the project.
func (w *Workspace) resolveOwn(name yamlfile.Text) (string, error) {
	path := name.Value
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		home, _ := os.UserHomeDir() // without one, the file is reported as missing
		path = filepath.Join(home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(w.dir, path)
	}
	return filepath.EvalSymlinks(path)
}

func (w *Workspace) readOwn(name yamlfile.Text) ([]byte, diag.List) {
	resolved, err := w.resolveOwn(name)
	if err != nil {
		return nil, diag.List{diag.Errorf(name.Pos, "missing-file", "cannot find %s", name.Value).
			WithHint("write a path that is absolute, or relative to the project")}
	}
	data, problems := projectfs.Wrap(os.DirFS(filepath.Dir(resolved)), "").ReadFile(filepath.Base(resolved), name.Pos)
	if text, notText := yamlfile.PlainText(name.Value, data); notText == nil {
		return text, problems
	}
	return nil, diag.List{diag.Errorf(name.Pos, "bad-authority", "%s is not PEM", name.Value).
		WithHint("convert DER with `openssl x509 -inform der` or `openssl pkey -inform der`")}
}

// publicAuthorities returns the PEM certificate of each authority that can be read without the store, by the common
// name that imgforge gives that authority. A render reports those that cannot be read.
func (w *Workspace) publicAuthorities() map[string]string {
	found := map[string]string{}
	for _, authority := range secrets.Authorities {
		data, _ := os.ReadFile(filepath.Join(w.dir, authority.PublicFile()))
		if own, isOwn := w.Project.PKI.Authorities[string(authority)]; isOwn && data == nil {
			data, _ = w.readOwn(own.Certificate)
		}
		found[authority.CommonName()] = string(data)
	}
	return found
}

// EncryptSecrets encrypts the store, which it makes if there is none, or changes
// its recipients. It returns them.
func (w *Workspace) EncryptSecrets(ctx context.Context, change secrets.Change) ([]secrets.Recipient, error) {
	store, err := w.openToCommit(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.saveFirstDefaults(store); err != nil {
		return nil, err
	}
	recipients, err := store.Encrypt(ctx, change)
	if err != nil {
		return nil, err
	}
	return recipients, w.commit(store)
}

// DecryptSecrets makes the store plain.
func (w *Workspace) DecryptSecrets(ctx context.Context) error {
	if err := secrets.Require(w.dir); err != nil {
		return err
	}
	store, err := w.openSecrets(ctx)
	if err != nil {
		return err
	}
	if err := store.Decrypt(ctx); err != nil {
		return err
	}
	return w.commit(store)
}

// RepairSecrets mends an encrypted store after a git merge.
func (w *Workspace) RepairSecrets(ctx context.Context) (secrets.Repaired, error) {
	if err := secrets.Require(w.dir); err != nil {
		return secrets.Repaired{}, err
	}
	if err := w.LockSecrets(ctx); err != nil {
		return secrets.Repaired{}, err
	}
	return secrets.Repair(ctx, w.dir, secrets.KeyringOf(ctx))
}
