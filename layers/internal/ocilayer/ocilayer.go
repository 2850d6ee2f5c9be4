// Package ocilayer writes a layer of a file tree as a tar stream. The bytes do not depend on
// the user, the time or the number of cores.
package ocilayer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"os"
	"runtime"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/pgzip"

	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// Level is a gzip level.
type Level int

// The levels.
const (
	Compressed Level = 5
	Stored     Level = pgzip.NoCompression // for contents that are compressed already
)

// blockSize is what one core compresses at a time. It shapes the output, so it
// must not depend on the machine.
const blockSize = 1 << 20

// Blob describes a written layer.
type Blob struct {
	Digest v1.Hash // of the compressed stream
	DiffID v1.Hash // of the tar stream
	Size   int64
}

// Write writes the layer to the new file f as a single gzip member, because ostree reads only the first member.
func Write(ctx context.Context, f *os.File, layer *filetree.Layer, level Level) (Blob, error) {
	digest, diffID := sha256.New(), sha256.New()
	zipper, err := pgzip.NewWriterLevel(io.MultiWriter(f, digest), int(level))
	if err != nil {
		return Blob{}, err
	}
	zipper.ModTime = time.Unix(0, 0)
	if err := zipper.SetConcurrency(blockSize, min(runtime.GOMAXPROCS(0)+1, 8)); err != nil {
		return Blob{}, err
	}
	err = WriteTar(ctx, io.MultiWriter(zipper, diffID), layer, filetree.All)
	if err := cmp.Or(err, zipper.Close()); err != nil {
		return Blob{}, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	return Blob{Digest: hashOf(digest), DiffID: hashOf(diffID), Size: size}, err
}

func hashOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
}

// WriteTar writes the entries that want accepts as a plain tar stream. It has no SELinux
// labels: ostree applies the image's own policy as it imports.
func WriteTar(ctx context.Context, w io.Writer, layer *filetree.Layer, want filetree.Filter) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	archive := tar.NewWriter(buffered)
	buffer := make([]byte, 256<<10)
	err := layer.Walk(ctx, want, func(e filetree.Entry, body io.Reader) error {
		if err := archive.WriteHeader(header(e)); err != nil || body == nil {
			return err
		}
		_, err := io.CopyBuffer(archive, body, buffer)
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func header(e filetree.Entry) *tar.Header {
	h := &tar.Header{Name: e.Path[1:], Mode: int64(e.Permissions()),
		Uid: e.UID, Gid: e.GID, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
	switch {
	case e.Mode.IsDir():
		h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
	case e.IsSymlink():
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.Link
	case e.HardLink != "":
		h.Typeflag, h.Linkname = tar.TypeLink, e.HardLink[1:]
	default:
		h.Typeflag, h.Size = tar.TypeReg, e.Size
	}
	if len(e.Caps) > 0 {
		h.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": string(e.Caps)}
	}
	return h
}
