package preload

import (
	"archive/tar"
	"io"
	"strings"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// WriteArchive writes a tar of a folder like Dir, for a running node that needs images before it has the OS that holds them.
// The folder also has the loader as `load`, and the loader's first argument in `store`.
func WriteArchive(w io.Writer, runtime layers.Runtime, images []Image) error {
	sources, err := Sources(runtime, images)
	if err != nil {
		return err
	}
	sources = append(sources, filetree.Generated(Dir+"/load", 0o644, loader),
		filetree.Generated(Dir+"/store", 0o644, storeOf(runtime)), filetree.Generated(Dir+"/unpinned", 0o644, ""))
	archive, written := tar.NewWriter(w), map[string]bool{}
	for _, source := range sources {
		e := source.Entries[0] // each of them has one
		name, inFolder := strings.CutPrefix(e.Path, Dir+"/")
		if !inFolder || written[name] { // images share blobs
			continue
		}
		written[name] = true
		header := &tar.Header{Name: name, Mode: 0o644, Size: e.Size}
		if e.IsSymlink() {
			header = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: e.Link}
		}
		err = archive.WriteHeader(header)
		if err == nil && !e.IsSymlink() {
			err = source.Walk(func(_ string, body io.Reader) error {
				_, err := io.Copy(archive, body)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
