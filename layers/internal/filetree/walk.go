package filetree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/keyscan"
)

// Filter chooses entries of a layer. The source is nil for a folder or a symbolic link.
type Filter func(Entry, *Source) bool

// All is the filter that accepts every entry.
func All(Entry, *Source) bool { return true }

// Walk calls fn for each entry that want accepts, in the same order every time: folders and symbolic
// links by path, then each source's files. A source is read only if one of its files is wanted.
//
// Only a regular file that is not a hard link has a body, and fn must read all of it. Contents are
// checked while fn reads them, so publish nothing until Walk has returned nil.
func (l *Layer) Walk(ctx context.Context, want Filter, fn func(e Entry, body io.Reader) error) error {
	for _, e := range l.Entries() {
		if !e.Mode.IsRegular() && want(e, nil) {
			if err := fn(e, nil); err != nil {
				return err
			}
		}
	}
	for _, p := range l.parts {
		wanted := map[string][]Entry{}
		for from, paths := range p.contents {
			for _, path := range paths {
				if e := l.entries[path]; want(e, p.source) {
					wanted[from] = append(wanted[from], e)
				}
			}
		}
		if err := walkSource(ctx, p.source, wanted, fn); err != nil {
			return err
		}
	}
	return nil
}

// walkSource calls fn for the wanted files of a source. wanted maps the source's own path to the entries
// that share its contents. The first of them gets the contents, and the others become hard links to it.
func walkSource(ctx context.Context, source *Source, wanted map[string][]Entry, fn func(Entry, io.Reader) error) error {
	if len(wanted) == 0 {
		return nil
	}
	err := source.Walk(func(from string, body io.Reader) error {
		set := wanted[from]
		if len(set) == 0 {
			return nil
		}
		delete(wanted, from)
		checked := &checkedBody{ctx: ctx, r: body, left: set[0].Size, search: mayHoldKey(source, set[0])}
		err := fn(set[0], checked)
		switch {
		case checked.found:
			return diag.Errorf(source.Pos, "private-key", "%s: %s holds a private key", source.Name, from).
				WithHint("an image is shared and published: give the key to the nodes that need it in a Butane fragment").Err()
		case errors.Is(err, errSizeChanged):
			return fmt.Errorf("%s: %s: %w", source.Name, from, err)
		case err != nil:
			return err
		}
		for _, link := range set[1:] {
			link.HardLink = set[0].Path
			if err := fn(link, nil); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || len(wanted) == 0 {
		return err
	}
	missing := slices.Sorted(maps.Keys(wanted))
	return diag.Errorf(source.Pos, "rpm", "%s lists %s but does not hold it", source.Name, missing[0]).Err()
}

// mayHoldKey reports whether a file must be searched for private keys. A package's
// documentation is exempt, because the keys in it are examples.
func mayHoldKey(source *Source, e Entry) bool {
	manual := distro.Under(e.Path, "/usr/share/doc") || distro.Under(e.Path, "/usr/share/man")
	return source.Kind == Files || source.Kind == Package && !manual
}

var errSizeChanged = errors.New("the file changed while it was being read")

// checkedBody is a reader that fails if the context is cancelled, the size is wrong, or the contents hold a private key.
type checkedBody struct {
	ctx    context.Context
	r      io.Reader
	left   int64
	search bool
	keys   keyscan.Finder
	found  bool
}

func (c *checkedBody) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.r.Read(p)
	c.left -= int64(n)
	if c.left < 0 || c.left > 0 && err == io.EOF {
		return 0, errSizeChanged
	}
	if c.search && c.keys.Feed(p[:n], c.left == 0) {
		c.found = true
		return 0, errors.New("private key")
	}
	return n, err
}
