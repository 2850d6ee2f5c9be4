package render

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/profiles"
)

// MastersFile remembers, in git, the masters that configs were made for.
const MastersFile = "pki/masters.json"

// roster is what MastersFile holds.
type roster struct {
	Version  int    `json:"version"`
	Endpoint string `json:"endpoint"` // the host; empty for a lone master without an address
	// Told has, for each master, the masters that its first config listed, or that apply last told it of.
	Told map[string][]string `json:"told"`
	// Unseen are the masters that were added to others, until apply finds them running. They may never have joined.
	Unseen []string `json:"unseen,omitempty"`
}

// unseen returns those of the listed masters that are not known to have etcd's data.
func (r roster) unseen(listed []string) (names []string) {
	for _, name := range listed {
		if _, was := r.Told[name]; len(r.Told) > 0 && !was || slices.Contains(r.Unseen, name) {
			names = append(names, name)
		}
	}
	return names
}

// readRoster returns one without a version if there is no file.
func readRoster(dir string) (r roster, err error) {
	data, err := os.ReadFile(filepath.Join(dir, MastersFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	data, notText := yamlfile.PlainText(MastersFile, data)
	if notText != nil {
		return r, notText
	}
	err = json.Unmarshal(data, &r)
	if err == nil && r.Version != 1 {
		err = fmt.Errorf("this imgforge reads version 1, not %d", r.Version)
	}
	if err != nil {
		return r, diag.Errorf(diag.Pos{File: MastersFile}, "masters-record", "the record of the masters cannot be read: %v", err).
			WithHint("restore it from git; after a merge, take either side and run `imgforge apply --role master`").Err()
	}
	return r, nil
}

// write leaves a file alone that is as it should be.
func (r roster) write(dir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	path, data := filepath.Join(dir, MastersFile), append(data, '\n')
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o644)
}

func (w *Workspace) masterNames() (names []string) {
	for _, master := range w.Project.Masters {
		names = append(names, master.Name)
	}
	slices.Sort(names)
	return names
}

// nextRoster returns the roster with today's masters. It refuses them if none
// could have etcd's data, as they would form an empty cluster at the same endpoint.
func (w *Workspace) nextRoster(store *secrets.Store, newCluster bool) (roster, error) {
	if newCluster || store.IsNew() {
		return w.rosterAfter(roster{})
	}
	last, err := w.lastRoster(store)
	if err != nil {
		return last, err
	}
	return w.rosterAfter(last)
}

// checkRoster is nextRoster's verdict, as far as it needs no store.
func (w *Workspace) checkRoster() error {
	last, err := readRoster(w.dir)
	if err == nil {
		_, err = w.rosterAfter(last)
	}
	return err
}

func (w *Workspace) rosterAfter(last roster) (roster, error) {
	listed := w.masterNames()
	next := roster{Version: 1, Endpoint: w.Project.Kubernetes.Endpoint.Host, Told: map[string][]string{}}
	var staying []string
	for _, name := range listed {
		if told, was := last.Told[name]; was {
			next.Told[name], staying = told, append(staying, name)
		} else {
			next.Told[name] = listed
		}
	}
	if unseen := last.unseen(listed); len(unseen) < len(listed) {
		next.Unseen = unseen
		return next, nil
	}
	if len(last.Told) == 0 || last.Endpoint == "" || last.Endpoint != next.Endpoint {
		return next, nil
	}
	former := slices.DeleteFunc(slices.Sorted(maps.Keys(last.Told)),
		func(name string) bool { return slices.Contains(last.Unseen, name) })
	unless, way := "", "keep one listed until the new masters have joined"
	if staying != nil {
		unless = ", unless one of them has joined"
		way = "keep one listed, even if it is off, until `imgforge apply --node " + staying[0] + "` has found that master running"
	}
	return next, diag.Errorf(diag.Pos{File: profiles.ClusterFileName}, "masters-replaced",
		"none of the masters so far (%s) is listed, so %s would form a new, empty cluster at %s%s",
		strings.Join(former, ", "), strings.Join(listed, ", "), next.Endpoint, unless).
		WithHint("%s; if no cluster runs, run `imgforge render --new-cluster`", way).Err()
}

// UnseenMasters returns the masters that were added to others, and that apply has not found running since.
func (w *Workspace) UnseenMasters(ctx context.Context) ([]string, error) {
	r, err := readRoster(w.dir)
	if err == nil && r.Version == 0 && secrets.Exists(w.dir) {
		var store *secrets.Store
		store, err = w.openSecrets(ctx)
		if err == nil {
			r, err = w.lastRoster(store)
		}
	}
	return r.unseen(w.masterNames()), err
}

// lastRoster goes by the certificates in the store if there is no file, as in a project of the first release.
func (w *Workspace) lastRoster(store *secrets.Store) (roster, error) {
	r, err := readRoster(w.dir)
	if r.Version != 0 || err != nil {
		return r, err
	}
	r = roster{Endpoint: w.Project.Kubernetes.Endpoint.Host, Told: map[string][]string{}}
	served, err := store.NodesServing(r.Endpoint)
	listed := slices.DeleteFunc(w.masterNames(), func(name string) bool { return !slices.Contains(served, name) })
	for _, name := range served {
		r.Told[name] = listed
	}
	return r, err
}

// keepRoster writes the roster where it can, and says which masters are yet to be told.
func (w *Workspace) keepRoster(r roster, store *secrets.Store) error {
	if untold := r.untold(w.masterNames()); untold != nil {
		notice := fmt.Sprintf("the masters have changed: once any new ones are on, tell %s with `imgforge apply --role %s`",
			strings.Join(untold, ", "), w.Project.Masters[0].Role.Name)
		if !slices.Contains(w.Notices, notice) { // one command may render twice
			w.Notices = append(w.Notices, notice)
		}
	}
	if store.ReadOnly() {
		return nil
	}
	return r.write(w.dir)
}

func (r roster) untold(listed []string) (names []string) {
	for _, name := range listed {
		if told, was := r.Told[name]; was && !slices.Equal(told, listed) {
			names = append(names, name)
		}
	}
	return names
}

// Untold is a master whose config on the node may list other masters than the project does.
type Untold struct {
	Node    string   `json:"node"`
	Masters []string `json:"masters"` // those of the project
}

// UntoldMasters returns those of the chosen nodes that apply has not reached since the masters changed.
func (w *Workspace) UntoldMasters(role, node string) ([]Untold, error) {
	r, err := readRoster(w.dir)
	found, listed := []Untold{}, w.masterNames()
	untold := r.untold(listed)
	for _, master := range w.Project.Masters {
		if slices.Contains(untold, master.Name) &&
			(role == "" || role == master.Role.Name) && (node == "" || node == master.Name) {
			found = append(found, Untold{master.Name, listed})
		}
	}
	return found, err
}

// NoteTold records that a master runs with etcd's data, and has a config which lists these masters.
func NoteTold(ctx context.Context, dir, master string, masters []string) error {
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := readRoster(dir)
	if _, known := r.Told[master]; !known || err != nil {
		return err
	}
	r.Told[master] = slices.Sorted(slices.Values(masters))
	r.Unseen = slices.DeleteFunc(r.Unseen, func(name string) bool { return name == master })
	return r.write(dir)
}
