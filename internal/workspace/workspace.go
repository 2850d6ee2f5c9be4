// Package workspace runs the stages over a project's folder: it loads the
// project, opens its secrets, composes nodes and writes them out.
package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/compose"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/layerfile"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// Workspace is a loaded project. It is not safe for concurrent use.
type Workspace struct {
	Project  *project.Project
	Cluster  *kube.Cluster
	Warnings diag.List
	// Notices say what was made, reissued or skipped.
	Notices []string

	dir, outDir string
	now         time.Time
	files       *projectfs.FS
	composer    *compose.Composer
	unlock      func() // set once the secrets are open
}

// Open loads the project in dir, whose results go to outDir. If the input is at
// fault, the error is a diag.List of every problem. Close it when done.
func Open(dir, outDir string, now time.Time) (*Workspace, error) {
	files, err := projectfs.Open(dir)
	if err != nil {
		return nil, err
	}
	w := &Workspace{dir: dir, outDir: outDir, now: now, files: files}
	if w.Project, w.Warnings = project.Load(files); w.Project != nil {
		w.Cluster = kube.New(w.Project)
		w.composer = compose.New(w.Project, w.Cluster)
		w.check()
	}
	if err := w.Warnings.Err(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// check adds the problems of the stages that need no secret, for every node
// whether or not it will be rendered.
func (w *Workspace) check() {
	w.Warnings.Add(w.Cluster.Check()...)
	for _, role := range w.Project.Roles {
		_, problems := layerfile.Load(w.spec(), imageRole(role))
		w.Warnings.Add(problems...)
	}
	for _, n := range w.Project.Nodes {
		w.Warnings.Add(w.composer.CheckFragments(n)...)
	}
	w.Warnings = w.Warnings.Sorted()
}

// Close lets other processes at the project's secrets.
func (w *Workspace) Close() {
	if w.unlock != nil {
		w.unlock()
	}
	w.files.Close()
}

// openSecrets waits for other processes, and keeps them out until Close.
func (w *Workspace) openSecrets(ctx context.Context) (*secrets.Store, error) {
	if w.unlock == nil {
		var err error
		if w.unlock, err = atomicfile.Lock(ctx, w.dir); err != nil {
			return nil, err
		}
	}
	pki := w.Project.PKI
	options := secrets.Options{Now: w.now, Algorithm: pki.Algorithm, CertificateLifetime: pki.CertificateLifetime, TokenLifetime: pki.TokenLifetime}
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

// readOwn reads a file of the user's own authority, which may well be kept outside the project.
func (w *Workspace) readOwn(name yamlfile.Text) ([]byte, diag.List) {
	path := name.Value
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.dir, path)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return projectfs.Embedded(os.DirFS(filepath.Dir(path)), "").ReadText(filepath.Base(path), name.Pos)
}

// commit keeps new secrets, and passes on what the store has to say.
func (w *Workspace) commit(store *secrets.Store) error {
	if err := store.Commit(); err != nil {
		return err
	}
	w.Notices = append(w.Notices, store.Notices...)
	w.Warnings.Add(store.Warnings...)
	return nil
}

// collect adds the faults in the input that err holds to problems, and returns any other error.
func collect(problems *diag.List, err error) error {
	if faults, ok := errors.AsType[diag.List](err); ok {
		problems.Add(faults...)
		return nil
	}
	return err
}

// Kubeconfig returns the administrator's kubeconfig. With a server, it uses that
// in place of the endpoint.
func (w *Workspace) Kubeconfig(ctx context.Context, server *project.Endpoint) (config string, expires time.Time, err error) {
	store, err := w.openSecrets(ctx)
	if err != nil {
		return "", expires, err
	}
	credential, err := store.User(kube.Admin)
	if err != nil {
		return "", expires, err
	}
	access := kube.Access{Server: w.Cluster.Server(), CA: store.Authorities[secrets.CA].CertificatePEM, Credential: credential}
	if server != nil {
		// Every API server's certificate has this name, whatever its address.
		access.Server, access.TLSServerName = "https://"+server.String(), "kubernetes"
	}
	return w.Cluster.Kubeconfig(access), credential.Certificate.NotAfter, w.commit(store)
}
