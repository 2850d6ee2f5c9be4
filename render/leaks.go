package render

import (
	"context"
	"maps"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/profiles"
)

// leaks reports copies of the cluster's secrets in what goes to nodes and images: every file that
// was read from the project, and the files of layers. Package projectfs refuses the originals.
func (w *Workspace) leaks(store *secrets.Store) (problems diag.List) {
	known := w.knownSecrets(store)
	named := w.files.Named()
	for _, name := range slices.Sorted(maps.Keys(named)) {
		data, unreadable := w.files.ReadFile(name, named[name])
		problems.Add(unreadable...)
		problems.Add(findLeak(known, name, data, named[name])...)
	}
	return append(problems, layerLeaks(known, w.ownLayerFiles(w.Project.Roles))...)
}

func findLeak(known *keyscan.Cluster, name string, data []byte, at diag.Pos) diag.List {
	what := known.Find(data)
	if what == "" {
		return nil
	}
	return diag.List{diag.Errorf(at, "secret-embedded",
		"%s holds %s, which must not be copied to a node or an image", name, what).
		WithHint("leave it out: imgforge gives each node the keys that it needs; a service of your own needs a key of its own")}
}

func layerLeaks(known *keyscan.Cluster, files []layers.File) (problems diag.List) {
	for _, f := range files {
		problems.Add(findLeak(known, "the layer's file "+f.Path, f.Content, f.Pos)...)
	}
	return problems
}

// ownLayerFiles returns the files of the roles' layers that are not built in, each once.
func (w *Workspace) ownLayerFiles(roles []*profiles.Role) (files []layers.File) {
	seen := map[[2]string]bool{}
	for _, role := range roles {
		definitions, _ := w.loadLayers(role) // Open has reported the problems
		for _, layer := range definitions {
			for _, f := range layer.Files {
				if id := [2]string{layer.Name, f.Path}; !layer.BuiltIn && !seen[id] {
					seen[id] = true
					files = append(files, f)
				}
			}
		}
	}
	return files
}

// checkEncryptedLeaks looks in the roles' layers for the secrets of an encrypted store, which checkRoles does not open. A
// build must work without a key to the store. In that case only a file that looks like a secret is refused.
func (w *Workspace) checkEncryptedLeaks(ctx context.Context, roles []*profiles.Role) error {
	if !secrets.IsEncrypted(w.dir) {
		return nil
	}
	files := w.ownLayerFiles(roles)
	if len(files) == 0 {
		return nil
	}
	known, locked := secrets.KnownWith(w.dir, secrets.KeyringOf(ctx))
	if locked == nil {
		return layerLeaks(known, files).Err()
	}
	var problems diag.List
	for _, f := range files {
		if what := keyscan.Resembles(f.Content); what != "" {
			problems.Add(diag.Errorf(f.Pos, "secret-embedded", "the layer's file %s holds what may be %s", f.Path, what).
				WithHint("leave it out; or if it is not this cluster's, " +
					"build with a key that opens secrets/, so that the two can be compared"))
		}
	}
	if problems == nil {
		return nil
	}
	if err := problems.Collect(locked); err != nil {
		return err
	}
	return problems
}

// knownSecrets returns what identifies the cluster's secrets. That includes the user's own authorities, which are not in the
// store before the first render.
func (w *Workspace) knownSecrets(store *secrets.Store) *keyscan.Cluster {
	known := secrets.Known(w.dir, store)
	for name, own := range w.Project.PKI.Authorities {
		data, _ := w.readOwn(own.Certificate) // opening the store reports the problems
		for _, certificate := range keyscan.Certificates(data) {
			known.Authorities[certificate] = "the authority " + name
		}
	}
	return known
}
