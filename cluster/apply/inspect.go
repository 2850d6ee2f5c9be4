package apply

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/nodestate"
)

// facts are the answers of remote.sh's request of that name.
type facts map[string][]string

func (f facts) one(name string) string { return strings.Join(f[name], " ") }

// found is something in a node's file system.
type found struct {
	header *tar.Header
	text   string
}

// observed is a node as it is.
type observed struct {
	facts
	files map[string]found
	// recorded is what was last put on the node, or nil if someone has deleted its record.
	recorded nodestate.State
	history  history
}

func (o observed) hasRecord() bool { return o.files[nodestate.RecordPath].header != nil }

func (c *connection) facts(ctx context.Context, units []string) (facts, error) {
	out, err := c.request(ctx, nil, append([]string{"facts"}, units...)...)
	f := facts{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		f[name] = append(f[name], value)
	}
	return f, err
}

func (c *connection) read(ctx context.Context, paths []string) (map[string]found, error) {
	out, err := c.request(ctx, []byte(strings.Join(paths, "\x00")+"\x00"), "read")
	if err != nil {
		return nil, err
	}
	files, archive := map[string]found{}, tar.NewReader(bytes.NewReader(out))
	for {
		header, err := archive.Next()
		if err == io.EOF {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		files[strings.TrimSuffix(strings.TrimPrefix(header.Name, "."), "/")] = found{header, string(text)}
	}
}

func unusable(t *Target, path string, err error) error {
	return diag.Errorf(diag.Pos{}, "node-record", "%s on %s cannot be used: %v", path, t.Name, err).
		WithHint("upgrade imgforge if a later one wrote it; else delete it, and apply writes it again").Err()
}

// observe changes nothing.
func (c *connection) observe(ctx context.Context, t *Target) (o observed, err error) {
	if o.files, err = c.read(ctx, []string{nodestate.RecordPath, historyPath}); err != nil {
		return o, err
	}
	if o.history, err = parseHistory(o.files[historyPath]); err != nil {
		return o, unusable(t, historyPath, err)
	}
	if o.hasRecord() {
		if o.recorded, err = nodestate.ParseRecord(o.files[nodestate.RecordPath].text); err != nil {
			return o, unusable(t, nodestate.RecordPath, err)
		}
	}
	var paths, units []string
	for _, s := range []nodestate.State{o.recorded, t.Wanted} {
		for _, item := range s {
			if item.HasPath() {
				paths = append(paths, item.Name)
			} else if item.Kind == nodestate.Unit {
				units = append(units, item.Name)
			}
		}
	}
	slices.Sort(units)
	if o.facts, err = c.facts(ctx, slices.Compact(units)); err != nil {
		return o, err
	}
	paths = append(paths, nodestate.RecordPath, diff.PayloadFile, diff.EtcdManifest)
	slices.Sort(paths)
	o.files, err = c.read(ctx, slices.Compact(paths))
	return o, err
}

// item returns what the node has in the place of like, with its owner spelled in the same way if it is the same.
func (o observed) item(like nodestate.Item) (nodestate.Item, bool) {
	if like.Kind == nodestate.Unit {
		for _, state := range []string{nodestate.Enabled, nodestate.Disabled} {
			if slices.Contains(o.facts[state], like.Name) {
				return like.With(state), true
			}
		}
		// A static unit is neither, and one that is absent or masked is not enabled.
		absent := slices.Contains(slices.Concat(o.facts["not-found"], o.facts["masked"], o.facts[""]), like.Name)
		return like, !absent || like.Same(like.With(nodestate.Disabled))
	}
	f, exists := o.files[like.Name]
	if !exists {
		return nodestate.Item{}, false
	}
	h := f.header
	item := nodestate.Item{Kind: nodestate.File, Name: like.Name,
		Mode: int(h.Mode & 0o7777), Owner: strconv.Itoa(h.Uid) + ":" + strconv.Itoa(h.Gid)}
	user, group, _ := strings.Cut(like.Owner, ":")
	if (user == h.Uname || user == strconv.Itoa(h.Uid)) && (group == "" || group == h.Gname || group == strconv.Itoa(h.Gid)) {
		item.Owner = like.Owner
	}
	switch h.Typeflag {
	case tar.TypeSymlink:
		return nodestate.Item{Kind: nodestate.Link, Name: like.Name}.With(h.Linkname), true
	case tar.TypeDir:
		item.Kind = nodestate.Directory
	}
	return item.With(f.text), true
}
