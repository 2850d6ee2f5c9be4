package rpm

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// File is one path of a package.
type File struct {
	Path         string // absolute and clean
	Mode         fs.FileMode
	Size         int64
	Owner, Group string
	Link         string   // a symbolic link's target
	HardLink     string   // the first Path of a set of hard links; empty for that one
	Digest       Checksum // of a regular file that is not a ghost
	Caps         string   // file capabilities, as EncodeCaps takes them

	Config, Doc bool
	Ghost       bool // owned by the package, but not in it
}

// Bits of header.FileFlags.
const (
	flagConfig = 1 << 0
	flagDoc    = 1 << 1
	flagGhost  = 1 << 6
)

func (f *File) hasContent() bool { return f.Mode.IsRegular() && !f.Ghost }

func readFiles(h *header.Header, paths []string) ([]File, error) {
	modes, sizes := h.Ints(header.FileModes), h.Ints(header.FileSizes)
	if h.Has(header.LongFileSizes) {
		sizes = h.Ints(header.LongFileSizes)
	}
	if len(modes) != len(paths) || len(sizes) != len(paths) {
		return nil, errors.New("the header lacks the mode or the size of a file")
	}
	owners, groups, flags := h.Strings(header.FileOwners), h.Strings(header.FileGroups), h.Ints(header.FileFlags)
	links, digests, caps := h.Strings(header.FileLinks), h.Strings(header.FileDigests), h.Strings(header.FileCaps)
	algorithm := hashNames[h.Int(header.FileDigestAlgo)]
	files := make([]File, len(paths))
	for i := range files {
		flag := header.At(flags, i)
		files[i] = File{
			Path: paths[i], Mode: fileMode(modes[i]), Size: int64(sizes[i]),
			Owner: header.At(owners, i), Group: header.At(groups, i),
			Link: header.At(links, i), Caps: header.At(caps, i),
			Config: flag&flagConfig != 0, Doc: flag&flagDoc != 0, Ghost: flag&flagGhost != 0,
		}
		if files[i].hasContent() {
			files[i].Digest = Checksum{Type: algorithm, Hex: header.At(digests, i)}
		}
	}
	joinHardLinks(files, h.Ints(header.FileDevices), h.Ints(header.FileInodes))
	return files, checkFiles(files)
}

var fileTypes = map[uint64]fs.FileMode{
	0o01: fs.ModeNamedPipe, 0o02: fs.ModeDevice | fs.ModeCharDevice, 0o04: fs.ModeDir,
	0o06: fs.ModeDevice, 0o10: 0, 0o12: fs.ModeSymlink, 0o14: fs.ModeSocket,
}

func fileMode(unix uint64) fs.FileMode {
	mode, known := fileTypes[unix>>12]
	if !known && unix>>12 != 0 { // some packagers leave out a regular file's type
		mode = fs.ModeIrregular
	}
	return mode | filetree.FileMode(uint32(unix))
}

// joinHardLinks sets HardLink on each file that has the same inode and contents as an earlier one.
func joinHardLinks(files []File, devices, inodes []uint64) {
	type identity struct {
		device, inode uint64
		size          int64
		digest        Checksum
	}
	first := map[identity]string{}
	for i := range files {
		f := &files[i]
		id := identity{header.At(devices, i), header.At(inodes, i), f.Size, f.Digest}
		if !f.hasContent() || id.inode == 0 {
			continue
		}
		f.HardLink = first[id]
		if f.HardLink == "" {
			first[id] = f.Path
		}
	}
}

func checkFiles(files []File) error {
	seen := make(map[string]bool, len(files))
	for _, f := range files {
		switch {
		case slices.Contains(strings.Split(f.Path, "/"), ".."):
			return fmt.Errorf("the path %q climbs out of its folder by \"..\"", f.Path)
		case !path.IsAbs(f.Path) || path.Clean(f.Path) != f.Path:
			return fmt.Errorf("the path %q is not absolute and clean", f.Path)
		case seen[f.Path]:
			return fmt.Errorf("%s is listed twice", f.Path)
		case f.Size < 0 || f.Size > maxUnpacked:
			return fmt.Errorf("%s has an impossible size", f.Path)
		case f.hasContent() && !f.Digest.Valid():
			return fmt.Errorf("%s has no digest of a known kind", f.Path)
		case f.Mode&fs.ModeSymlink != 0 && f.Link == "" && !f.Ghost:
			return fmt.Errorf("the link %s has no target", f.Path)
		}
		seen[f.Path] = true
	}
	return nil
}
