package filetree

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// Tree is all that one role adds to a base.
type Tree struct {
	base     Base
	claims   map[string]claim
	opt      map[string]claim // whether each path in /opt is a link or writable
	problems diag.List
	readErr  error // the first failure to read a source
	Layers   []*Layer
}

// claim is the first owner of a path.
type claim struct {
	Entry
	by      *Source
	implied bool // a folder that is there only to hold something
}

// Layer is the part of a tree that one OCI layer carries. It depends on other
// layers only for the modes of folders, so roles can share it.
type Layer struct {
	Name     string
	tree     *Tree
	entries  map[string]Entry
	parts    []*part
	tmpfiles []string
	opt      optLayout
}

// part is what a layer takes from one source.
type part struct {
	source   *Source
	contents map[string][]string  // the source's path -> the paths that share its contents
	moves    map[string]placement // by the source's path
}

// New returns an empty tree.
func New(base Base) *Tree {
	return &Tree{base: base, claims: map[string]claim{}, opt: map[string]claim{}}
}

// Err reports every entry that could not be added. Such a tree must not be written.
func (t *Tree) Err() error { return cmp.Or(t.readErr, t.problems.Err()) }

// Add adds a layer, whose name must be fit for a file name, but for any slash.
func (t *Tree) Add(name string, sources ...*Source) *Layer {
	l := &Layer{Name: name, tree: t, entries: map[string]Entry{}, opt: optLayout{map[string]*Source{}, map[string]*Source{}}}
	t.Layers = append(t.Layers, l)
	for _, source := range sources {
		l.add(source)
		l.overrideTmpfiles(source)
	}
	l.linkOpt()
	if slices.ContainsFunc(slices.Collect(maps.Keys(l.entries)), func(p string) bool { return Under(p, LocalDir) }) {
		l.add(Symlink(localLink, "../"+path.Base(LocalDir)))
	}
	if len(l.tmpfiles) > 0 {
		slices.Sort(l.tmpfiles)
		// The first file to name a path wins, and a package's own should.
		conf := "/usr/lib/tmpfiles.d/zz-imgforge-" + strings.ReplaceAll(name, "/", "+") + ".conf"
		l.add(Generated(conf, 0o644, strings.Join(slices.Compact(l.tmpfiles), "\n")+"\n"))
	}
	return l
}

func (l *Layer) add(source *Source) {
	p := &part{source: source, contents: map[string][]string{}, moves: map[string]placement{}}
	l.parts = append(l.parts, p)
	for _, e := range source.Entries {
		to, err := l.tree.base.place(e, source.Kind)
		if err == nil && to.linked != "" && isDataFolder(e, source) {
			to.state, to.linked = to.linked, ""
			to.tmpfiles, err = l.tree.base.stateLine("d", to.state, e)
		}
		if err != nil {
			l.tree.problems.Add(diag.Errorf(source.Pos, "bad-path", "%s: %q %v", source.Name, e.Path, err))
			continue
		}
		if to.moved {
			p.moves[e.Path] = to
		}
		if !l.setOwner(&e, to, source) {
			continue
		}
		if to.state != "" {
			l.tree.claimState(to.state, e, source)
			l.opt.keepWritable(to.state, source)
		}
		if to.linked != "" {
			l.opt.linked[to.linked] = source
		}
		if to.tmpfiles != "" {
			l.tmpfiles = append(l.tmpfiles, to.tmpfiles)
		}
		if to.path == "" {
			continue
		}
		if e.IsSymlink() && to.moved {
			e.Link = l.tree.base.relink(e, to.path)
		}
		holder := cmp.Or(e.HardLink, e.Path)
		e.Path, e.HardLink = to.path, ""
		if _, have := l.entries[e.Path]; l.tree.claim(e, source) && !have {
			l.entries[e.Path] = e
			if e.Mode.IsRegular() {
				p.contents[holder] = append(p.contents[holder], e.Path)
			}
		}
	}
}

var accountName = regexp.MustCompile(`^([A-Za-z0-9_][A-Za-z0-9_.-]*\$?)?$`)

// setOwner turns names into numbers. An account that sysusers.d makes at boot
// has no number yet, so its files start as root's and are handed over then. In the
// read-only /usr they stay root's, which is refused if the account would lose by it.
func (l *Layer) setOwner(e *Entry, to placement, source *Source) bool {
	uid, userKnown := accountID(l.tree.base.Users, e.User)
	gid, groupKnown := accountID(l.tree.base.Groups, e.Group)
	e.UID, e.GID = uid, gid
	switch {
	case !accountName.MatchString(e.User) || !accountName.MatchString(e.Group):
	case userKnown && groupKnown, to.path == "", Under(to.path, factoryDir), e.IsSymlink():
		return true
	case to.state != "":
		if e.Mode.IsDir() {
			e.Mode |= 0o055 // The node's folder may link to what another source puts in this one.
		}
		return true
	case Under(to.path, "/etc"):
		l.tmpfiles = append(l.tmpfiles, tmpfilesLine("z", to.path, *e))
		return true
	case ownerIsIrrelevant(*e):
		return true
	}
	l.tree.problems.Add(diag.Errorf(source.Pos, "unknown-owner",
		"%s: %s belongs to %q, which has no fixed number in the image, and its mode needs that owner",
		source.Name, e.Path, cmp.Or(e.User, "root")+":"+cmp.Or(e.Group, "root")).
		WithHint("give the account a fixed ID in the package's sysusers.d file, or build with --format containerfile"))
	return false
}

// ownerIsIrrelevant reports whether everyone may do the same with e on a read-only filesystem.
func ownerIsIrrelevant(e Entry) bool {
	const readAndRun = 0o5
	owners := (e.Mode>>6 | e.Mode>>3) & readAndRun
	return e.Mode&owners == owners && (e.Mode.IsDir() || e.Mode&(fs.ModeSetuid|fs.ModeSetgid) == 0)
}

func accountID(ids map[string]int, name string) (int, bool) {
	if name == "" || name == "root" {
		return 0, true
	}
	id, ok := ids[name]
	return id, ok
}

// claim records an entry's owner, and reports whether its layer must carry it.
func (t *Tree) claim(e Entry, by *Source) bool {
	if have, ok := t.base.Entries[e.Path]; ok && by.Kind != Update {
		if !have.sameAs(e) {
			hint := "choose another path: an image only adds to its base"
			if Under(e.Path, "/etc") {
				hint = "to replace a file in /etc, write it from a Butane fragment with `overwrite: true`"
			}
			t.problems.Add(conflict(by, "%s: the base image already has a different %s", by.Name, e.Path).
				WithHint("%s", hint))
		}
		return false
	}
	if !t.claimParents(e.Path, by) {
		return false
	}
	have, ok := t.claims[e.Path]
	if ok && !have.sameAs(e) {
		t.problems.Add(conflict(by, "%s has two owners: %s and %s", e.Path, have.owner(), by.Name).
			WithHint("remove one of them from the role, or choose another path"))
		return false
	}
	if !ok || have.implied {
		t.claims[e.Path] = claim{Entry: e, by: by}
	}
	return true
}

// claimState records the owner of a path that is made at boot.
func (t *Tree) claimState(p string, e Entry, by *Source) {
	e.Path = p
	if !t.InBase(p) {
		t.claim(e, by)
	}
}

// claimParents makes sure that only folders lead to p, so that nothing can be
// written through a link.
func (t *Tree) claimParents(p string, by *Source) bool {
	for dir := path.Dir(p); dir != "/"; dir = path.Dir(dir) {
		have, ok := t.claims[dir]
		if inBase, found := t.base.Entries[dir]; found {
			have, ok = claim{Entry: inBase, by: &Source{Name: "the base image"}}, true
		}
		if !ok {
			t.claims[dir] = claim{Entry: Entry{Path: dir, Mode: fs.ModeDir | 0o755}, by: by, implied: true}
		} else if !have.Mode.IsDir() {
			t.problems.Add(conflict(by,
				"%s: %s needs %s to be a folder, but it is a file or link from %s", by.Name, p, dir, have.owner()))
			return false
		}
	}
	return true
}

func (c claim) owner() string {
	if c.by.Pos.File == "" {
		return c.by.Name
	}
	return fmt.Sprintf("%s (%s)", c.by.Name, c.by.Pos)
}

// InBase reports whether the base has p.
func (t *Tree) InBase(p string) bool {
	_, ok := t.base.Entries[p]
	return ok
}

// Has reports whether the base or a layer has p.
func (t *Tree) Has(p string) bool {
	_, added := t.claims[p]
	return added || t.InBase(p)
}

// PosOf returns where the project asks for a path that a layer has.
func (t *Tree) PosOf(p string) diag.Pos { return t.claims[p].by.Pos }

// Entries returns what the layer holds, sorted, with every folder on the way.
// A folder that the base has keeps the base's mode and owner.
func (l *Layer) Entries() []Entry {
	all := maps.Clone(l.entries)
	for p, e := range l.entries {
		if !e.Mode.IsDir() {
			p = path.Dir(p)
		}
		for ; p != "/"; p = path.Dir(p) {
			dir, ok := l.tree.base.Entries[p]
			if !ok {
				dir = l.tree.claims[p].Entry
			}
			all[p] = dir
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// NamedPath returns the path by which a node knows a path of a tree.
func NamedPath(p string) string {
	if Under(p, LocalDir) {
		return "/usr/local" + p[len(LocalDir):]
	}
	return p
}

// Moves maps each path of a source that no longer leads to its entry to the new
// path, or to "" if the image does not hold it.
func (l *Layer) Moves(source *Source) map[string]string {
	moves := map[string]string{}
	for _, p := range l.parts {
		if p.source == source {
			for from, to := range p.moves {
				moves[from] = to.path
			}
		}
	}
	return moves
}

// Fingerprint is the same for two layers only if Walk passes the same.
func (l *Layer) Fingerprint() string {
	sum := sha256.New()
	for _, e := range l.Entries() {
		fmt.Fprintf(sum, "%q %d %d %d %d %q %q %x\n", e.Path, e.Mode, e.UID, e.GID, e.Size, e.Digest, e.Link, e.Caps)
	}
	for _, p := range l.parts {
		fmt.Fprintf(sum, "%q %q\n", p.source.Digest, p.contents)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Empty reports whether the layer adds nothing.
func (l *Layer) Empty() bool { return len(l.entries) == 0 }

// ErrConflict is the cause of the findings that two sources, or a source and the base, disagree about a path.
var ErrConflict = errors.New("file conflict")

func conflict(by *Source, format string, args ...any) diag.Finding {
	return diag.Errorf(by.Pos, "file-conflict", format, args...).Because(ErrConflict)
}
