package render

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/internal/compose"
)

// This file has the user's own secrets: those that ${{ secrets.NAME }} stands for.

// UserSecretsMode says what a render needs of the user's own secrets. With throwaway keys, it always uses placeholders.
type UserSecretsMode int

const (
	// RequireSecrets fails if one that a node uses is not set, or cannot be read.
	RequireSecrets UserSecretsMode = iota
	// OptionalSecrets puts a placeholder in the place of such a secret.
	OptionalSecrets
	// Placeholders reads none.
	Placeholders
)

func storedValues(store *secrets.Store, mode UserSecretsMode) (secrets.Values, error) {
	if store.IsThrowaway() || mode == Placeholders {
		return nil, nil
	}
	return store.Values()
}

// secretReader gives one node its secrets.
type secretReader struct {
	stored   secrets.Values // nil for placeholders
	optional bool
	used     values.Set
	err      error // of the first that could not be read
}

// of returns what finds the secrets of a node, or with "" those of the cluster.
func (r *secretReader) of(node string) compose.UserSecrets {
	return func(name string) (string, bool) {
		value, found := r.stored.For(node, name)
		switch {
		case found && value.Err == nil:
			r.used = r.used.With(values.Set{values.SecretPrefix + name + "@" + node: value.Text})
			return value.Text, true
		case r.stored == nil || r.optional:
			return compose.Placeholders(name)
		}
		r.err = cmp.Or(r.err, value.Err)
		return "", false
	}
}

// checkPool returns the problems of a pool's own settings. A secret that only listed nodes have is among them.
func (w *Workspace) checkPool(pool *profiles.Node) diag.List {
	ids, _ := secrets.ValueIDs(w.dir) // a render reports a store that cannot be read
	return slices.Concat(pool.PoolErrors(), w.composer.CheckSettings(pool, func(name string) (string, bool) {
		placeholder, _ := compose.Placeholders(name)
		ofSomeNode := slices.ContainsFunc(ids, func(id secrets.ValueID) bool { return id.Name == name })
		return placeholder, !ofSomeNode || slices.Contains(ids, secrets.ValueID{Name: name})
	}))
}

// SecretsWanted returns the secrets that a node's config asks for. Where one names the node, the cluster's will do as well.
func (w *Workspace) SecretsWanted(n *profiles.Node) (ids []secrets.ValueID) {
	w.composer.CheckSettings(n, func(name string) (string, bool) { // Open has reported the problems
		ids = append(ids, secrets.ValueID{Name: name, Node: n.Name})
		return compose.Placeholders(name)
	})
	for _, addon := range w.Project.Addons {
		for _, name := range addon.Secrets {
			if n.Role.Master {
				ids = append(ids, secrets.ValueID{Name: strings.TrimPrefix(name, values.SecretPrefix)})
			}
		}
	}
	return ids
}

// UserSecret is a secret that the store has, or that the project uses.
type UserSecret struct {
	secrets.ValueID
	Set bool `json:"set"`
	// UsedBy names the nodes and pools that get it, or that lack it if it is not set.
	UsedBy []string `json:"usedBy"`
}

// UserSecrets lists them, by name. It decrypts nothing.
func (w *Workspace) UserSecrets() ([]UserSecret, error) {
	ids, err := secrets.ValueIDs(w.dir)
	if err != nil {
		return nil, err
	}
	all := map[secrets.ValueID]UserSecret{}
	for _, id := range ids {
		all[id] = UserSecret{id, true, []string{}}
	}
	for _, n := range w.Project.All() {
		if n.IsPool() && w.lacksValues(n) {
			continue
		}
		for _, id := range w.SecretsWanted(n) {
			if !all[id].Set {
				id.Node = ""
			}
			all[id] = UserSecret{id, all[id].Set, slices.Compact(append(all[id].UsedBy, n.Output()))}
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b UserSecret) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	}), nil
}

// ValidateSecret checks that a secret of this ID can be set.
func (w *Workspace) ValidateSecret(id secrets.ValueID) error {
	if !w.HasProjectFiles() {
		return diag.Errorf(diag.Pos{}, "missing-file", "this folder has no project").
			WithHint("name the project's folder with -C, or make one with `imgforge init`").Err()
	}
	listed := lists.Map(w.Project.Nodes, func(n *profiles.Node) string { return n.Name })
	if id.Node != "" && !slices.Contains(listed, id.Node) {
		return diag.Errorf(diag.Pos{}, "unknown-node", "%s does not list the node %q", profiles.ClusterFileName, id.Node).
			WithHint("%s", diag.Suggest(id.Node, listed)).Err()
	}
	return id.Validate()
}

// SetSecret stores a secret, and reports whether it replaces one. It makes the store if there is none.
func (w *Workspace) SetSecret(ctx context.Context, id secrets.ValueID, value string) (replaced bool, err error) {
	if err := w.ValidateSecret(id); err != nil {
		return false, err
	}
	store, err := w.openToCommit(ctx)
	if err != nil {
		return false, err
	}
	if err := w.saveFirstDefaults(store); err != nil {
		return false, err
	}
	replaced, err = store.SetValue(id, value)
	if err != nil {
		return false, err
	}
	return replaced, w.commitStore(store)
}

// RemoveSecret deletes a secret. Unless force is set, it refuses if that would leave a node without a secret that it uses.
func (w *Workspace) RemoveSecret(ctx context.Context, id secrets.ValueID, force bool) error {
	if err := id.Validate(); err != nil {
		return err
	}
	return w.WithSecrets(ctx, func(store *secrets.Store) error {
		all, err := w.UserSecrets()
		if err != nil {
			return err
		}
		find := func(id secrets.ValueID) (UserSecret, bool) {
			return lists.Find(all, func(s UserSecret) bool { return s.Set && s.ValueID == id })
		}
		secret, found := find(id)
		_, clusterHasIt := find(secrets.ValueID{Name: id.Name})
		switch {
		case !found:
			return diag.Errorf(diag.Pos{}, "unknown-name", "%s is not set", id).WithHint("see `imgforge secrets list`").Err()
		case len(secret.UsedBy) > 0 && !force && (id.Node == "" || !clusterHasIt):
			return diag.Errorf(diag.Pos{}, "secret-in-use", "%s is still used by %s", id, lists.Names(secret.UsedBy)).
				WithHint("take ${{ secrets.%s }} out of the project first, or pass --force", id.Name).Err()
		}
		return store.RemoveValue(id)
	})
}

// registryLogin returns what finds a repository's login in cluster.yaml. That opens the store only once it needs a secret,
// so a build whose images are in the cache needs no key.
func (w *Workspace) registryLogin() func(ctx context.Context, repository string) (user, password string, err error) {
	var once sync.Once
	var stored secrets.Values
	var unreadable error
	project, dir := w.Project, w.dir
	return func(ctx context.Context, repository string) (user, password string, err error) {
		login, found := project.LoginFor(repository)
		if !found {
			return "", "", nil
		}
		set := maps.Clone(project.Values)
		if slices.ContainsFunc(login.Names(), values.IsSecret) {
			once.Do(func() { stored, unreadable = secrets.ValuesWith(dir, secrets.KeyringOf(ctx)) })
			if unreadable != nil {
				return "", "", unreadable
			}
			for id, value := range stored {
				if id.Node == "" && value.Err == nil {
					set[values.SecretPrefix+id.Name] = value.Text
				}
			}
		}
		user, password, problems := login.Expand(set)
		return user, password, problems.Err()
	}
}
