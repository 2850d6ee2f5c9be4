package filetree

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/decompress"
	"github.com/imgforge/imgforge/internal/diag"
)

// Each limit is several times what Fedora CoreOS needs.
const (
	maxEntries    = 500_000
	maxLayerBytes = 32 << 30
	readers       = 4 // layers that are read at once
)

// origin is the tar member that holds a regular file's contents.
type origin struct{ layer, member int }

type scanned struct {
	Entry
	origin origin
}

// flatten returns, by path, the entries that remain when the layers are applied in order.
func flatten(ctx context.Context, layers []string) (map[string]scanned, error) {
	lists := make([][]scanned, len(layers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i, layer := range layers {
		group.Go(func() (err error) {
			lists[i], err = scanLayer(ctx, layer, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all := map[string]scanned{}
	for i, list := range lists {
		applyLayer(all, list)
		lists[i] = nil
	}
	// /sysroot holds ostree's object store. The real paths are hard links to its files, and have their details by now.
	maps.DeleteFunc(all, func(p string, _ scanned) bool { return strings.HasPrefix(p, "/sysroot/") })
	return all, nil
}

func scanLayer(ctx context.Context, layer string, index int) (list []scanned, err error) {
	buffer := make([]byte, 128<<10)
	err = walkLayer(ctx, layer, index, func(member int, h *tar.Header, body io.Reader) error {
		if member >= maxEntries {
			return badLayer(index, fmt.Errorf("it has more than %d files", maxEntries))
		}
		e := Entry{Path: path.Clean("/" + h.Name), Mode: h.FileInfo().Mode(), UID: h.Uid, GID: h.Gid}
		switch h.Typeflag {
		case tar.TypeXGlobalHeader:
			return nil
		case tar.TypeSymlink:
			e.Link = h.Linkname
		case tar.TypeLink:
			e.HardLink = path.Clean("/" + h.Linkname)
		case tar.TypeReg, tar.TypeGNUSparse:
			sum := sha256.New()
			if _, err := io.CopyBuffer(sum, body, buffer); err != nil {
				return badLayer(index, err)
			}
			e.Size, e.Digest = h.Size, hex.EncodeToString(sum.Sum(nil))
			if caps := h.PAXRecords["SCHILY.xattr.security.capability"]; caps != "" {
				e.Caps = []byte(caps)
			}
		}
		list = append(list, scanned{e, origin{index, member}})
		return nil
	})
	return list, err
}

// walkLayer calls fn for each member until it returns an error, or fs.SkipAll.
func walkLayer(ctx context.Context, layer string, index int, fn func(int, *tar.Header, io.Reader) error) error {
	f, err := os.Open(layer)
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := decompress.NewReader(f)
	if err != nil {
		return badLayer(index, err)
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for member, room := 0, int64(maxLayerBytes); ctx.Err() == nil; member++ {
		h, err := archive.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return badLayer(index, err)
		}
		room -= h.Size
		if room < 0 {
			return badLayer(index, fmt.Errorf("it unpacks to more than %d GiB", maxLayerBytes>>30))
		}
		if err := fn(member, h, archive); err == fs.SkipAll {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func badLayer(index int, err error) error {
	if _, machine := errors.AsType[*fs.PathError](err); machine {
		return err
	}
	return diag.Errorf(diag.Pos{}, "bad-base", "cannot read layer %d of the base image: %v", index+1, err).Err()
}

// applyLayer adds one layer's entries to all. A whiteout, which is a file named .wh.NAME,
// deletes NAME from the earlier layers only.
func applyLayer(all map[string]scanned, layer []scanned) {
	hidden, emptied := map[string]bool{}, map[string]bool{}
	for _, e := range layer {
		dir, name := path.Dir(e.Path), path.Base(e.Path)
		if name == ".wh..wh..opq" {
			emptied[dir] = true
		} else if name, ok := strings.CutPrefix(name, ".wh."); ok {
			hidden[path.Join(dir, name)], emptied[path.Join(dir, name)] = true, true
		} else if !e.Mode.IsDir() && all[e.Path].Mode.IsDir() {
			emptied[e.Path] = true
		}
	}
	if len(emptied) > 0 {
		maps.DeleteFunc(all, func(p string, _ scanned) bool { return hidden[p] || insideAny(p, emptied) })
	}
	for _, e := range layer {
		if e.Path == "/" || strings.HasPrefix(path.Base(e.Path), ".wh.") {
			continue
		}
		if target, ok := all[e.HardLink]; ok {
			target.Path = e.Path
			e = target
		}
		all[e.Path] = e
		for dir := path.Dir(e.Path); dir != "/" && all[dir].Path == ""; dir = path.Dir(dir) {
			all[dir] = scanned{Entry: Entry{Path: dir, Mode: fs.ModeDir | 0o755}}
		}
	}
}

func insideAny(p string, dirs map[string]bool) bool {
	for p != "/" {
		p = path.Dir(p)
		if dirs[p] {
			return true
		}
	}
	return false
}
