// Package workspace runs the stages over a project's folder: it loads the
// project, opens its secrets, composes nodes and writes them out.
package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/compose"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/layerfile"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/internal/values"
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
	if err := refuseSubfolder(dir); err != nil {
		return nil, err
	}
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

// refuseSubfolder keeps a command that is run in a project's profiles/ or out/
// from taking it for an empty project, and making a second cluster there.
func refuseSubfolder(dir string) error {
	exists := func(parts ...string) bool {
		_, err := os.Stat(filepath.Join(parts...))
		return err == nil
	}
	inner, err := filepath.Abs(dir)
	if err != nil || exists(dir, project.ClusterFileName) {
		return err
	}
	for outer := filepath.Dir(inner); outer != inner; inner, outer = outer, filepath.Dir(outer) {
		ours := slices.Contains([]string{"profiles", "layers", "addons", "pki", "secrets", "out"}, filepath.Base(inner))
		if ours && (exists(outer, project.ClusterFileName) || exists(outer, "secrets", "cluster")) {
			return diag.Errorf(diag.Pos{}, "missing-file", "this folder is inside the project %s", outer).WithHint("run imgforge there, or name it with -C").Err()
		}
	}
	return nil
}

// check adds the problems of the stages that need no secret, for every node
// whether or not it will be rendered.
func (w *Workspace) check() {
	w.Warnings.Add(w.Cluster.Check()...)
	for _, role := range w.Project.Roles {
		_, problems := layerfile.Load(w.spec(), imageRole(role))
		w.Warnings.Add(problems...)
	}
	for _, n := range w.Project.All() {
		problems := slices.Concat(n.Unmet, w.composer.CheckFragments(n))
		if n.Name == "" { // its profile may be meant for nodes that are not listed yet
			problems = slices.DeleteFunc(problems, values.IsUnset)
		}
		w.Warnings.Add(problems...)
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
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		home, _ := os.UserHomeDir() // without one, the error below names the path
		path = filepath.Join(home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(w.dir, path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, diag.List{diag.Errorf(name.Pos, "missing-file", "cannot find %s", name.Value).WithHint("write a path that is absolute, or relative to the project")}
	}
	data, problems := projectfs.Embedded(os.DirFS(filepath.Dir(resolved)), "").ReadFile(filepath.Base(resolved), name.Pos)
	if text, notText := yamlfile.PlainText(name.Value, data); notText == nil {
		return text, problems
	}
	return nil, diag.List{diag.Errorf(name.Pos, "bad-authority", "%s is not PEM", name.Value).WithHint("convert DER with `openssl x509 -inform der` or `openssl pkey -inform der`")}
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
