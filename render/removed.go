package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/layers/imagerecord"
)

// TokenSuffix ends the name of the file, beside a pool's config, that holds the Secret with the pool's token.
const TokenSuffix = ".token.yaml"

// removedNodes returns the names of the configs that this project rendered for nodes and pools which it no longer has. Any
// other unknown config, such as a copy that the user made, gets only a notice.
func (w *Workspace) removedNodes(owners map[string]owner, store *secrets.Store) (removed []string) {
	out := Folder(w.outDir)
	rendered, _ := out.Software() // without it, the store tells what was a node
	for _, name := range w.UnknownNodes(slices.Sorted(maps.Keys(owners))) {
		_, listed := rendered[name]
		switch owner := owners[name]; {
		case owner == redacted && listed, owner == thisCluster && (listed || store.HasKeys(name)):
			removed = append(removed, name)
		default:
			w.Notices = append(w.Notices,
				fmt.Sprintf("%s belongs to no node of this project, and may hold keys", out.path(name+".ign")))
		}
	}
	return removed
}

// removeConfigs deletes the files of removed nodes, which could otherwise still be booted.
// Their keys stay in the store, so a node that is listed again gets the same files.
func (w *Workspace) removeConfigs(names []string) error {
	if len(names) == 0 {
		return nil
	}
	out := Folder(w.outDir)
	for _, name := range names {
		// The .ign goes last, as the next render looks for it if this one is killed.
		for _, suffix := range []string{TokenSuffix, ".bu", ".ign"} {
			if err := os.Remove(out.path(name + suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		w.Notices = append(w.Notices,
			fmt.Sprintf("removed %s, as the project no longer has that node or pool", out.path(name+".ign")))
	}
	media, _ := imagerecord.Media(w.outDir) // `certs check` reports a damaged record
	for _, m := range media {
		if slices.Contains(names, m.Node) {
			w.Notices = append(w.Notices, fmt.Sprintf("%s still holds the keys of %s: delete it", m.Path, m.Node))
		}
	}
	return nil
}
