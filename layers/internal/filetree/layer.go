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
	"github.com/imgforge/imgforge/internal/distro"
)

// Layer is the part of a tree that one OCI layer carries. Only the modes of its folders depend
// on other layers, so roles can usually share its blob.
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
	contents map[string][]string // the source's path -> the paths that share its contents
	moves    map[string]string   // see Layer.Moves
}

// add places each entry of a source. An entry that cannot be placed becomes one of the tree's problems.
func (l *Layer) add(source *Source) {
	p := &part{source: source, contents: map[string][]string{}, moves: map[string]string{}}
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
			p.moves[e.Path] = to.path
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

// setOwner turns the entry's user and group into IDs, and reports whether the entry can be added.
//
// An account that sysusers.d makes at boot has no ID yet. Its files belong to root in the
// image, and systemd-tmpfiles gives them to the account at boot. That is impossible in the
// read-only /usr, so a file there is refused if the account would have less access to it.
func (l *Layer) setOwner(e *Entry, to placement, source *Source) bool {
	uid, userKnown := accountID(l.tree.base.Users, e.User)
	gid, groupKnown := accountID(l.tree.base.Groups, e.Group)
	e.UID, e.GID = uid, gid
	switch {
	case !accountName.MatchString(e.User) || !accountName.MatchString(e.Group):
	case userKnown && groupKnown, to.path == "", distro.Under(to.path, factoryDir), e.IsSymlink():
		return true
	case to.state != "":
		if e.Mode.IsDir() {
			e.Mode |= 0o055 // The node's folder may link to what another source puts in this one.
		}
		return true
	case distro.Under(to.path, "/etc"):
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

// ownerIsIrrelevant reports whether, on a read-only filesystem, the owner of e makes no
// difference to what anyone can do with it.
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

// NamedPath returns the path that programs on a node use for a path of a tree. It undoes the move from /usr/local to LocalDir.
func NamedPath(p string) string {
	if distro.Under(p, LocalDir) {
		return "/usr/local" + p[len(LocalDir):]
	}
	return p
}

// Moves maps the moved paths of one of the layer's sources to their new paths, or to "" if the image leaves them out.
func (l *Layer) Moves(source *Source) map[string]string {
	return l.parts[slices.IndexFunc(l.parts, func(p *part) bool { return p.source == source })].moves
}

// Fingerprint returns a hash of the layer. Two layers have the same hash only if Walk yields the same entries and contents.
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
