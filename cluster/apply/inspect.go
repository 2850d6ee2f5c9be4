package apply

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/nodestate"
)

// facts holds the lines that remote.sh's request_facts prints, by their first word.
type facts map[string][]string

func (f facts) one(name string) string { return strings.Join(f[name], " ") }

// nodeFile is a file, folder or link on a node.
type nodeFile struct {
	header *tar.Header
	text   string
}

// observed is what was read from a running node.
type observed struct {
	facts
	files map[string]nodeFile
	// recorded is what was last put on the node, or nil if someone has deleted its record.
	recorded nodestate.State
	history  history
	unsent   unsentLabels
}

func (o observed) hasRecord() bool { return o.files[nodestate.RecordPath].header != nil }

func readFacts(ctx context.Context, c *cluster.Conn, units []string) (facts, error) {
	out, err := c.Request(ctx, requests, nil, "facts", units...)
	f := facts{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		f[name] = append(f[name], value)
	}
	return f, err
}

func readFiles(ctx context.Context, c *cluster.Conn, paths []string) (map[string]nodeFile, error) {
	out, err := c.Request(ctx, requests, []byte(strings.Join(paths, "\x00")+"\x00"), "read")
	if err != nil {
		return nil, err
	}
	files, archive := map[string]nodeFile{}, tar.NewReader(bytes.NewReader(out))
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
		files[strings.TrimSuffix(strings.TrimPrefix(header.Name, "."), "/")] = nodeFile{header, string(text)}
	}
}

func unusable(t *cluster.Target, path string, err error) error {
	return diag.Errorf(diag.Pos{}, "node-record", "%s on %s cannot be used: %v", path, t.Name, err).
		WithHint("upgrade imgforge if a later one wrote it; else delete it, and apply writes it again").Err()
}

// observe reads everything on a node that its record or its target names. It changes nothing.
func observe(ctx context.Context, c *cluster.Conn, t *cluster.Target) (o observed, err error) {
	if o.files, err = readFiles(ctx, c, []string{nodestate.RecordPath, historyPath, unsentPath}); err != nil {
		return o, err
	}
	if o.history, err = parseHistory(o.files[historyPath]); err != nil {
		return o, unusable(t, historyPath, err)
	}
	if o.unsent, err = parseUnsent(o.files[unsentPath]); err != nil {
		return o, unusable(t, unsentPath, err)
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
	if o.facts, err = readFacts(ctx, c, slices.Compact(units)); err != nil {
		return o, err
	}
	paths = append(paths, nodestate.RecordPath, diff.PayloadFile, diff.EtcdManifest)
	slices.Sort(paths)
	o.files, err = readFiles(ctx, c, slices.Compact(paths))
	return o, err
}

// item returns what the node has at the path, or under the unit name, of like. If both have the same owner, the result
// spells it as like does, by name or by number.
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
