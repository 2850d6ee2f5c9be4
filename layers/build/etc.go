package build

import (
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// maxEtc bounds what an extension adds to every node's Ignition config.
const maxEtc = 4 << 20

// earlyDirs are the folders of /usr/lib that a boot reads before extensions are merged. A
// folder of the same name in /etc is read too, so an extension's files are copied there.
var earlyDirs = []string{
	"systemd/system", "systemd/system-preset", "systemd/network", "systemd/system.conf.d", "systemd/journald.conf.d",
	"sysusers.d", "tmpfiles.d", "sysctl.d", "modules-load.d", "modprobe.d", "binfmt.d", "udev/rules.d",
}

// etcEntries lists what a tree puts in /etc. An extension cannot hold /etc, so for an extension the
// list also has the files' contents, which Ignition writes, and copies of the files in earlyDirs.
func etcEntries(ctx context.Context, tree *filetree.Tree, extension bool) ([]imagerecord.EtcEntry, error) {
	chosen := map[string]filetree.Entry{} // by path in /etc
	for _, layer := range tree.Layers {
		for _, e := range layer.Entries() {
			if distro.Under(e.Path, "/etc") && !(e.Mode.IsDir() && tree.InBase(e.Path)) {
				chosen[e.Path] = e
			} else if copyPath, ok := earlyCopy(e); ok && extension && chosen[copyPath].Path == "" && !tree.InBase(copyPath) {
				chosen[copyPath] = e
			}
		}
	}
	var contents map[string][]byte
	if extension {
		var err error
		if contents, err = readFiles(ctx, tree, slices.Collect(maps.Values(chosen))); err != nil {
			return nil, err
		}
	}
	list := []imagerecord.EtcEntry{}
	for _, p := range slices.Sorted(maps.Keys(chosen)) {
		e := chosen[p]
		entry := imagerecord.EtcEntry{Path: p, Type: imagerecord.TypeFile,
			Mode: e.Permissions(), UID: e.UID, GID: e.GID, Contents: contents[e.Path]}
		if e.Mode.IsDir() {
			entry.Type = imagerecord.TypeDirectory
		} else if e.IsSymlink() {
			entry.Type, entry.Target = imagerecord.TypeLink, e.Link
		}
		list = append(list, entry)
	}
	return list, nil
}

// earlyCopy returns the path of an entry's copy in /etc, and whether the entry needs such a copy.
func earlyCopy(e filetree.Entry) (string, bool) {
	rest, ok := strings.CutPrefix(e.Path, "/usr/lib/")
	early := ok && distro.Under(rest, earlyDirs...)
	// A relative link could break in its new folder. Links such as NAME.wants/UNIT are safe, as systemd reads only their names.
	dependency := e.IsSymlink() && slices.Contains([]string{".wants", ".requires", ".upholds"}, path.Ext(path.Dir(rest)))
	return "/etc/" + rest, early && (e.Mode.IsRegular() || dependency)
}

// readFiles returns the contents of the regular files among entries, by path.
func readFiles(ctx context.Context, tree *filetree.Tree, entries []filetree.Entry) (map[string][]byte, error) {
	contents := map[string][]byte{}
	var total int64
	var largest filetree.Entry
	for _, e := range entries {
		if e.Mode.IsRegular() {
			contents[e.Path], total = nil, total+e.Size
		}
		if e.Size > largest.Size {
			largest = e
		}
	}
	if total > maxEtc {
		return nil, diag.Errorf(diag.Pos{}, "etc-too-large",
			"the layers put %d bytes in /etc, %d of them in %s; an extension carries at most %d, inside Ignition",
			total, largest.Size, largest.Path, maxEtc).WithHint("move large files under /usr, or use `payload: image`").Err()
	}
	wanted := func(e filetree.Entry, _ *filetree.Source) bool {
		_, ok := contents[e.Path]
		return ok
	}
	for _, layer := range tree.Layers {
		err := layer.Walk(ctx, wanted, func(e filetree.Entry, body io.Reader) (err error) {
			contents[e.Path] = contents[e.HardLink]
			if body != nil {
				contents[e.Path], err = io.ReadAll(body)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return contents, nil
}
