package model

import (
	"github.com/imgforge/imgforge/internal/ignition"
)

// Builder makes nodes, reading each entry that they share once. It is not safe for concurrent use.
type Builder struct {
	// files has a key for each entry that has been read. A generated or a large
	// file may be one node's own, so it is kept only from its second use.
	files map[*ignition.Entry][]*File
}

// NewBuilder returns a Builder that has seen nothing yet.
func NewBuilder() *Builder { return &Builder{files: map[*ignition.Entry][]*File{}} }

func (b *Builder) read(e *ignition.Entry) []*File {
	files, seen := b.files[e]
	if files != nil {
		return files
	}
	files = filesOf(e)
	mayBeOwn := e.Generated() != nil || e.Kind() == ignition.KindFile && len(files[0].Text) >= ignition.Large
	if mayBeOwn && !seen {
		b.files[e] = nil
	} else {
		b.files[e] = files
	}
	return files
}

// Complete fills in a node whose Config and System are set.
func (b *Builder) Complete(n *Node) {
	n.Files = make([]*File, 0, len(n.Config.Entries)+4)
	n.byPath = make(map[string]*File, len(n.Config.Entries)+4)
	for _, e := range n.Config.Entries {
		for _, f := range b.read(e) {
			// A payload may have Ignition write a layer's file, whose own place says more.
			if !f.BuiltIn || n.System.files[f.Real] == nil || !e.IsPayload() {
				n.Files = append(n.Files, f)
			}
		}
	}
	for _, f := range n.Files {
		n.byPath[f.Real] = f
	}
	for _, e := range n.Entries(ignition.KindIgnition) {
		config := e.Ignition().Ignition.Config
		n.partial = len(config.Merge) > 0 || config.Replace.Source != nil
	}
	for _, e := range n.Entries(ignition.KindFilesystem) {
		// A filesystem that is not wiped may hold anything. /var is mostly new, though.
		fs := e.Ignition().Storage.Filesystems[0]
		if fs.Path != nil && *fs.Path != "/var" && *fs.Path != "/" && !isTrue(fs.WipeFilesystem) {
			n.mounts = append(n.mounts, Canonical(*fs.Path))
		}
	}
}

func isTrue(b *bool) bool { return b != nil && *b }
