package ignition

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// treeWalk turns `storage.trees` into files, links and directories. As in
// Butane, an entry without contents for the same path supplies attributes.
// Unlike Butane, it keeps private files private and empty folders.
type treeWalk struct {
	*embedder
	storage *yaml.Node
	tree    *yaml.Node            // the one that is being walked
	kinds   map[string]string     // for each path, the list that has it: files, directories or links
	entries map[string]*yaml.Node // by path
}

func (e *embedder) embedTrees(storage *yaml.Node, trees []*yaml.Node) {
	w := treeWalk{embedder: e, storage: storage, kinds: map[string]string{}, entries: map[string]*yaml.Node{}}
	for _, kind := range []string{"files", "directories", "links"} {
		for _, entry := range items(storage, kind) {
			if name := yamlfile.Lookup(entry, "path"); name != nil {
				w.kinds[name.Value], w.entries[name.Value] = kind, entry
			}
		}
	}
	for _, tree := range trees {
		if !has(tree, "local") {
			e.problems.Add(diag.Errorf(e.pos(tree), "butane", "a tree needs `local`").WithHint("name a folder in the project"))
			continue
		}
		target := "/"
		if has(tree, "path") {
			target = yamlfile.Lookup(tree, "path").Value
		}
		local := yamlfile.Lookup(tree, "local")
		source := e.find(local)
		if e.files.IsTop(source) {
			e.problems.Add(diag.Errorf(e.pos(local), "secret-embedded",
				"this tree is the whole project, with secrets/, out/ and state/").
				WithHint("move the node's files to a folder of their own, and name that"))
			continue
		}
		w.tree = tree
		w.folder(local, source, path.Clean(cmp.Or(target, "/")), true)
	}
}

func (w *treeWalk) folder(at *yaml.Node, source, target string, top bool) {
	children := w.readDir(at, source)
	if has(w.tree, "dir_mode") || w.hasOwner("user") || w.hasOwner("group") {
		w.directory(at, target)
	} else if len(children) == 0 && !top && w.kinds[target] == "" {
		w.entry(at, "directories", target)
	}
	for _, child := range children {
		source, target := path.Join(source, child.Name()), path.Join(target, child.Name())
		switch {
		case !w.withinLimits():
			return
		case child.Type().IsRegular():
			w.file(at, source, target)
		case !w.spend(at, 1, 0):
			return
		case child.IsDir():
			w.folder(at, source, target, false)
		case child.Type() == fs.ModeSymlink:
			put(w.entry(at, "links", target), "target", scalar(at, w.readLink(at, source)))
		default:
			w.problems.Add(diag.Errorf(w.pos(at), "butane", "%s is not a file, folder or link", source).
				WithHint("remove it from the tree"))
		}
	}
}

// hasOwner reports whether the tree sets its `user` or its `group`.
func (w *treeWalk) hasOwner(key string) bool {
	return has(w.tree, key, "id") || has(w.tree, key, "name")
}

// directory adds a folder of a tree that sets the mode or owner of its folders.
func (w *treeWalk) directory(at *yaml.Node, target string) {
	if other := w.entries[target]; other != nil {
		w.problems.Add(diag.Errorf(w.pos(at), "duplicate-entry", "the tree's %s is also defined on line %d", target, other.Line).
			WithHint("a tree with `user`, `group` or `dir_mode` defines each of its folders; " +
				"change one of them in a later fragment"))
		return
	}
	mode := scalar(at, "0755")
	if has(w.tree, "dir_mode") {
		mode = yamlfile.Lookup(w.tree, "dir_mode")
	}
	put(w.entry(at, "directories", target), "mode", mode)
}

func (w *treeWalk) file(at *yaml.Node, source, target string) {
	entry := w.entry(at, "files", target)
	if !has(entry, "mode") && has(w.tree, "file_mode") {
		put(entry, "mode", yamlfile.Lookup(w.tree, "file_mode"))
	}
	read := func(at *yaml.Node, source string) string {
		data := w.readBytes(at, source)
		if !has(entry, "mode") {
			put(entry, "mode", scalar(at, fmt.Sprintf("%#o", w.modeOf(at, source, data))))
		}
		return data
	}
	put(entry, "contents", nodeAt(at, yaml.MappingNode, scalar(at, "inline"), w.embed(at, source, read)))
}

// modeOf returns the mode of a tree's file that has been read.
func (w *treeWalk) modeOf(at *yaml.Node, source, data string) int {
	info := w.stat(at, source)
	mode := 0o644
	if info.Mode()&0o111 != 0 {
		mode = 0o755
	}
	// Git does not keep the mode 0600, so a file that holds a private key is made private too.
	if info.Mode()&0o077 == 0 || w.holdsKey(at, source, data) {
		mode &= 0o700
	}
	return mode
}

// entry returns the entry for target in the list called kind, adding it if need be.
// As in Butane, only an entry that is added gets the tree's owner.
func (w *treeWalk) entry(at *yaml.Node, kind, target string) *yaml.Node {
	entry := w.entries[target]
	if entry == nil {
		entry = nodeAt(at, yaml.MappingNode, scalar(at, "path"), scalar(at, target))
		for _, key := range []string{"user", "group"} {
			if w.hasOwner(key) {
				put(entry, key, yamlfile.Lookup(w.tree, key))
			}
		}
		put(w.storage, kind, nodeAt(at, yaml.SequenceNode, append(items(w.storage, kind), entry)...))
		w.kinds[target], w.entries[target] = kind, entry
	} else if w.kinds[target] != kind || has(entry, "target") ||
		has(entry, "contents", "inline") || has(entry, "contents", "source") {
		w.problems.Add(diag.Errorf(w.pos(at), "duplicate-entry", "the tree's %s is also defined on line %d", target, entry.Line).
			WithHint("an entry for a tree's path may set only attributes, such as its mode"))
	}
	return entry
}
