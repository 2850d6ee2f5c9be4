// Package filetree reads what a base OS image holds, and gathers packages and files into the
// one tree that a role adds to it. It puts each file where an ostree system can hold it.
//
// A tree holds names and attributes only. Contents stay in their sources until
// Walk streams them.
package filetree

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"

	"github.com/imgforge/imgforge/internal/diag"
)

// Entry is a folder, a regular file or a symbolic link. It has no time: on an
// ostree system, every file dates from the epoch.
type Entry struct {
	Path     string      // absolute
	Mode     fs.FileMode // with its type bits
	User     string      // "" is root; a tree turns names into UID and GID
	Group    string
	UID, GID int
	Size     int64
	Digest   string // of a regular file, in hex; SHA-256 wherever the source has it
	Link     string // a symbolic link's target
	HardLink string // the path of the entry that holds this one's contents
	Caps     []byte // the value of security.capability
}

// IsSymlink reports whether e is a symbolic link.
func (e Entry) IsSymlink() bool { return e.Mode&fs.ModeSymlink != 0 }

// Permissions returns the permission, setuid, setgid and sticky bits as chmod takes them.
func (e Entry) Permissions() uint32 {
	bits := uint32(e.Mode.Perm())
	for flag, bit := range specialBits {
		if e.Mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

// FileMode is the reverse of Permissions.
func FileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for flag, bit := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

// sameAs reports whether two entries for one path agree. As in RPM, their sources may then share the path.
func (e Entry) sameAs(other Entry) bool {
	switch {
	case e.Mode.Type() != other.Mode.Type():
		return false
	case e.Mode.IsDir():
		return true
	case e.IsSymlink():
		return e.Link == other.Link
	}
	return e.Digest != "" && e.Digest == other.Digest && e.Mode == other.Mode &&
		e.UID == other.UID && e.GID == other.GID && bytes.Equal(e.Caps, other.Caps)
}

// Kind says which rules apply to a source.
type Kind int

// The kinds of source.
const (
	Files   Kind = iota // the user's files, downloads and what imgforge writes
	Package             // an RPM, whose own CNI network is dropped
	Opaque              // container images' blobs, which are not searched for keys
	Update              // a new version of the base's own file: the RPM database
)

// Source is where entries come from: a package, a file of a layer, or imgforge itself. Its
// entries have the paths that the source gives them, before a tree moves any.
type Source struct {
	Name    string // for messages: "package kubelet-1.34.3-1.x86_64"
	Pos     diag.Pos
	Digest  string // of a package; it determines the order of the package's files
	Kind    Kind
	Entries []Entry
	// Walk passes the contents of each regular file that is not a hard link, in
	// the same order every time. It may be nil if there are none, or if the
	// tree is only asked for its conflicts.
	Walk func(fn func(path string, body io.Reader) error) error
}

// Bytes returns a source of one file that is held in memory.
func Bytes(name string, at diag.Pos, path string, mode fs.FileMode, data []byte) *Source {
	sum := sha256.Sum256(data)
	return &Source{
		Name:    name,
		Pos:     at,
		Entries: []Entry{{Path: path, Mode: mode, Size: int64(len(data)), Digest: hex.EncodeToString(sum[:])}},
		Walk: func(fn func(string, io.Reader) error) error {
			return fn(path, bytes.NewReader(data))
		},
	}
}

// File returns a source of one entry, whose contents are in a local file.
func File(name string, at diag.Pos, kind Kind, e Entry, local string) *Source {
	return &Source{Name: name, Pos: at, Kind: kind, Entries: []Entry{e}, Walk: func(fn func(string, io.Reader) error) error {
		f, err := os.Open(local)
		if err != nil {
			return err
		}
		defer f.Close()
		return fn(e.Path, f)
	}}
}

// Generated returns a source of one file that imgforge writes.
func Generated(path string, mode fs.FileMode, text string) *Source {
	return Bytes("imgforge", diag.Pos{}, path, mode, []byte(text))
}

// Symlink returns a source of one link that imgforge makes.
func Symlink(path, target string) *Source {
	return &Source{Name: "imgforge", Entries: []Entry{{Path: path, Mode: fs.ModeSymlink | 0o777, Link: target}}}
}

// EnabledUnit returns the sources of a systemd unit, and of the link by which target wants it.
func EnabledUnit(name, target, text string) []*Source {
	const dir = "/usr/lib/systemd/system/"
	return []*Source{Generated(dir+name, 0o644, text), Symlink(dir+target+".wants/"+name, "../"+name)}
}
