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
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/kube"
)

// lockSecrets waits for other processes, and keeps them out until Unlock or Close.
func (w *Workspace) lockSecrets(ctx context.Context) (err error) {
	if w.unlock == nil {
		w.unlock, err = atomicfile.Lock(ctx, w.dir)
	}
	return err
}

// openSecrets locks and opens the store, with the keyring that ctx carries.
func (w *Workspace) openSecrets(ctx context.Context) (*secrets.Store, error) {
	return w.openRenewing(ctx, time.Time{})
}

// openToKeep is openSecrets for a caller that commits. It makes no second cluster beside the configs of a first.
func (w *Workspace) openToKeep(ctx context.Context) (*secrets.Store, error) {
	w.hideOwnKeys(ctx)
	store, err := w.openSecrets(ctx)
	if err != nil {
		return nil, err
	}
	return store, w.refuseSecondCluster(ctx, store)
}

// hideOwnKeys has git ignore the keys of the user's own authorities. They are the user's
// files, which git may hold through an encrypting filter, so a failure is only a warning.
func (w *Workspace) hideOwnKeys(ctx context.Context) {
	for _, own := range w.Project.PKI.Authorities {
		path, err := w.resolveOwn(own.Key)
		if err != nil {
			continue // it is needed only once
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

// openRenewing also renews the authorities that expire before the given time.
func (w *Workspace) openRenewing(ctx context.Context, before time.Time) (*secrets.Store, error) {
	if err := w.lockSecrets(ctx); err != nil {
		return nil, err
	}
	pki := w.Project.PKI
	options := secrets.Options{
		Now: w.now, Algorithm: pki.Algorithm, CertificateLifetime: pki.CertificateLifetime, TokenLifetime: pki.TokenLifetime,
	}
	options.Keyring, options.RenewAuthoritiesBefore = secrets.KeyringOf(ctx), before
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

// EncryptSecrets encrypts the store, which it makes if there is none, or changes
// its recipients. It returns them.
func (w *Workspace) EncryptSecrets(ctx context.Context, change secrets.Change) ([]secrets.Recipient, error) {
	store, err := w.openToKeep(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.settleAtStart(store); err != nil {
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
	if err := w.lockSecrets(ctx); err != nil {
		return secrets.Repaired{}, err
	}
	return secrets.Repair(ctx, w.dir, secrets.KeyringOf(ctx))
}

// Kubeconfig returns the administrator's kubeconfig. With a server, it uses that
// in place of the endpoint.
func (w *Workspace) Kubeconfig(ctx context.Context, server *profiles.Endpoint) (config string, expires time.Time, err error) {
	return w.kubeconfig(ctx, server, func(store *secrets.Store) (secrets.Credential, error) { return store.User(kube.Admin) })
}

// User is whom a kubeconfig is for. Without a Name it is the administrator.
type User struct {
	Name     string
	Groups   []string
	Lifetime time.Duration
}

// UserKubeconfig is Kubeconfig with a new certificate, which the store does not keep.
func (w *Workspace) UserKubeconfig(
	ctx context.Context, server *profiles.Endpoint, user User,
) (config string, expires time.Time, err error) {
	if err := secrets.Require(w.dir); err != nil {
		return "", expires, err
	}
	request := kube.Admin
	if user.Name != "" {
		request.Name, request.CommonName, request.Organization = user.Name, user.Name, user.Groups
	}
	return w.kubeconfig(ctx, server, func(store *secrets.Store) (secrets.Credential, error) {
		return store.Transient(request, user.Lifetime)
	})
}

func (w *Workspace) kubeconfig(
	ctx context.Context, server *profiles.Endpoint, issue func(*secrets.Store) (secrets.Credential, error),
) (config string, expires time.Time, err error) {
	store, err := w.openToKeep(ctx)
	if err != nil {
		return "", expires, err
	}
	credential, err := issue(store)
	if err != nil {
		return "", expires, err
	}
	access := kube.Access{Server: w.Cluster.Server(), CA: store.Authorities[secrets.CA].CertificatePEM, Credential: credential}
	if server != nil {
		access.Server, access.TLSServerName = "https://"+server.String(), kube.ServerName
	}
	config, expires = w.Cluster.Kubeconfig(access), credential.Certificate.NotAfter
	if !store.ReadOnly() || store.IsNew() {
		return config, expires, w.commit(store)
	}
	if len(store.Issued) > 0 {
		w.Notices = append(w.Notices,
			"secrets/ is read-only, so this certificate is not kept, and `certs check` does not cover it")
	}
	w.Warnings.Add(store.Warnings...)
	return config, expires, nil
}
