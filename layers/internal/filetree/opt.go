package filetree

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// On an ostree system /opt is a link to /var/opt. So a vendor's programs in
// /opt/NAME, which come with each image, share one folder with its data in
// /var/opt/NAME, which must be writable and last.

// optLayout is what a layer needs in that folder.
type optLayout struct {
	linked   map[string]*Source // the paths that stay in the image
	writable map[string]*Source // the paths that are made on the node, and the folders above them
}

// placeOpt moves /opt/NAME under /usr. /opt/cni stays a real folder, because
// network add-ons write there.
func (b Base) placeOpt(e Entry, p, rest string) (placement, error) {
	if plugin, ok := cutDir(rest, "/cni/bin"); ok {
		return placement{path: CNIDir + plugin, moved: true}, nil
	}
	switch {
	case rest == "":
		return leftOut, nil
	case Under(rest, "/cni"):
		return b.linkBack(e, p, OptDir+rest, OptDir+rest)
	case !Under(path.Clean(e.Path), "/var/opt"):
		return placement{path: OptDir + rest, moved: true, linked: p}, nil
	case e.Mode.IsDir():
		line, err := b.stateLine("d", p, e)
		return placement{moved: true, state: p, tmpfiles: line}, err
	case e.IsSymlink():
		return placement{path: OptDir + rest, moved: true, state: p, tmpfiles: tmpfilesLink(p, e.Link)}, nil
	}
	// The original is not in the factory folder, so that a node whose /var/opt/NAME
	// is a link from an earlier image still finds it.
	late, err := b.latePath(p, e.User, e.Group)
	line := tmpfilesLine("C", late, e) + " " + tmpfilesArgument(OptDir+rest)
	return placement{path: OptDir + rest, moved: true, state: p, tmpfiles: line}, err
}

// isDataFolder reports whether a source gives an account a folder with no files in it, as for its logs.
func isDataFolder(e Entry, source *Source) bool {
	return e.Mode.IsDir() && (needsAccount(e.User) || needsAccount(e.Group) && e.Mode&0o020 != 0) &&
		!slices.ContainsFunc(source.Entries, func(other Entry) bool { return !other.Mode.IsDir() && Under(other.Path, e.Path) })
}

// cutOpt splits a resolved path after /opt or /var/opt.
func cutOpt(p string) (root, rest string) {
	rest, _ = cutDir(p, optFolders...)
	return strings.TrimSuffix(p, rest), rest
}

// keepWritable notes a path that is made on the node. It passes over any outside /opt.
func (o optLayout) keepWritable(p string, by *Source) {
	for _, rest := cutOpt(p); rest != ""; _, rest = cutOpt(p) {
		o.writable[p] = by
		p = path.Dir(p)
	}
}

// tmpfilesFolders matches the lines of tmpfiles.d that make a folder, and their paths.
var tmpfilesFolders = regexp.MustCompile(`(?m)^[ \t]*[dDvqQ]\S*[ \t]+(/\S+)`)

// noteOwnFolders keeps the folders that a source's file of tmpfiles.d makes writable.
func (l *Layer) noteOwnFolders(text string, by *Source) {
	for _, match := range tmpfilesFolders.FindAllStringSubmatch(text, -1) {
		p, _ := l.tree.base.Resolve(match[1])
		l.opt.keepWritable(p, by)
	}
}

// linkOpt makes as few links as it can: one for all of /opt/NAME, unless something
// in it is writable, and then one for each thing beside that.
func (l *Layer) linkOpt() {
	links := map[string]*Source{}
	for _, p := range slices.Sorted(maps.Keys(l.opt.linked)) {
		at, rest := cutOpt(p)
		for name := range strings.SplitSeq(rest[1:], "/") {
			at += "/" + name
			if l.opt.writable[at] == nil {
				links[at] = l.opt.linked[p]
				break
			}
		}
	}
	for _, p := range slices.Sorted(maps.Keys(l.opt.writable)) {
		l.tree.claimOpt(p, fs.ModeDir, l.opt.writable[p])
	}
	for _, p := range slices.Sorted(maps.Keys(links)) {
		_, rest := cutOpt(p)
		l.tree.claimOpt(p, fs.ModeSymlink, links[p])
		l.tmpfiles = append(l.tmpfiles, tmpfilesLink(p, OptDir+rest))
	}
}

// claimOpt refuses a path that one layer makes a link, and another needs to be writable.
func (t *Tree) claimOpt(p string, kind fs.FileMode, by *Source) {
	have, ok := t.opt[p]
	if ok && have.Mode != kind {
		t.problems.Add(conflict(by,
			"%s and %s are in different layers, and only one of them keeps data in %s",
			have.owner(), by.Name, p).WithHint("put both in one layer, as /opt and /var/opt are one folder on the node"))
	}
	t.opt[p] = claim{Entry: Entry{Mode: kind}, by: by}
}
