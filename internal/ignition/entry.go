// Package ignition translates Butane fragments, merges them into one node's config, and encodes that config as Ignition and as
// Butane again. It is the only package that calls Butane's translator and Ignition's merge. Other packages read entries through
// Ignition's own types, so a move to a newer spec changes their imports too.
//
// A config is a list of immutable entries. Each entry is one file, unit, user or the like. Nodes share the entries that they
// have in common, so each is translated and validated once however many nodes there are.
package ignition

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_6/types"
	"go.yaml.in/yaml/v4"
	"k8s.io/utils/ptr"

	"github.com/imgforge/imgforge/internal/diag"
)

// Kind is what an entry describes.
type Kind string

// The kinds of entry.
const (
	KindIgnition        Kind = "ignition"
	KindKernelArguments Kind = "kernel arguments"
	KindGroup           Kind = "group"
	KindUser            Kind = "user"
	KindDirectory       Kind = "directory"
	KindDisk            Kind = "disk"
	KindFile            Kind = "file"
	KindFilesystem      Kind = "filesystem"
	KindLink            Kind = "link"
	KindLUKS            Kind = "luks"
	KindRAID            Kind = "raid"
	KindUnit            Kind = "unit"
)

// Origin is one source of an entry.
type Origin struct {
	Pos  diag.Pos `json:"position"`       // zero if imgforge made the entry from no one setting
	Note string   `json:"note,omitempty"` // the purpose of a generated entry

	author Author     // of the fragment, if source is set
	source *yaml.Node // the entry in its fragment
	texts  *textSources
}

// String names the origin in a message.
func (o Origin) String() string {
	if o.Note == "" {
		return o.Pos.String()
	}
	return cmp.Or(o.Pos.String(), "imgforge") + " (" + o.Note + ")"
}

// Entry is one file, unit, user or other element of a config.
type Entry struct {
	Name    string   // the path, name or device that merging goes by
	Origins []Origin // in the order merged

	section   *section
	config    types.Config // holds this entry alone
	generated *File
	// The remaining fields are caches, filled in on first use.
	validated        bool
	problems, faults diag.List
	asYAML           encoded
	closed           *Entry
}

// Large is the size from which a result derived from an entry is cached only on its second use. A large entry may belong to a
// single node, and caching it for each of many nodes would waste memory.
const Large = 16 << 10

// encoded caches one encoding of an entry.
type encoded struct {
	data []byte
	used bool
}

func (m *encoded) get(encode func() []byte) []byte {
	if m.data != nil {
		return m.data
	}
	data := encode()
	if m.used || len(data) < Large {
		m.data = data
	}
	m.used = true
	return data
}

// Kind returns what the entry describes.
func (e *Entry) Kind() Kind { return e.section.kind }

// Mode returns a file's or directory's mode, if the entry sets one.
func (e *Entry) Mode() (int, bool) {
	var mode *int
	switch storage := e.config.Storage; e.Kind() {
	case KindFile:
		mode = storage.Files[0].Mode
	case KindDirectory:
		mode = storage.Directories[0].Mode
	}
	return ptr.Deref(mode, 0), mode != nil
}

// Contents returns a file's bytes, if the config itself holds them uncompressed.
func (e *Entry) Contents() ([]byte, bool) {
	if e.Kind() != KindFile {
		return nil, false
	}
	return embedded(e.config.Storage.Files[0].Contents)
}

// MayFetchHTTPS reports whether Ignition may fetch anything over TLS for the entry.
func (e *Entry) MayFetchHTTPS() bool {
	resources := e.config.Ignition.Config.Merge
	if len(resources) > 0 { // a merged config may fetch anything
		return true
	}
	resources = slices.Clone(e.config.Ignition.Security.TLS.CertificateAuthorities)
	for _, f := range e.config.Storage.Files {
		resources = append(append(resources, f.Contents), f.Append...)
	}
	for _, luks := range e.config.Storage.Luks {
		resources = append(resources, luks.KeyFile)
	}
	return slices.ContainsFunc(resources, func(r types.Resource) bool {
		return r.Source != nil && !strings.HasPrefix(*r.Source, "data:") && !strings.HasPrefix(*r.Source, "http:")
	})
}

// HasLogin reports whether the entry gives a user an SSH key or a password.
func (e *Entry) HasLogin() bool {
	if e.Kind() != KindUser {
		return false
	}
	user := e.config.Passwd.Users[0]
	return len(user.SSHAuthorizedKeys) > 0 || user.PasswordHash != nil
}

// isBuiltIn reports whether no fragment of the user's has a part in the entry.
func (e *Entry) isBuiltIn() bool {
	return !slices.ContainsFunc(e.Origins, func(o Origin) bool { return o.source != nil && o.author == ByUser })
}

// IsPayload reports whether the entry comes from a payload's fragment, and no other fragment changes it.
func (e *Entry) IsPayload() bool { return len(e.Origins) == 1 && e.Origins[0].author == ByPayload }

// IsPayloadAt reports whether a place that the entry gave for one of its fields is in a payload's fragment.
func (e *Entry) IsPayloadAt(at diag.Pos) bool {
	return slices.ContainsFunc(e.Origins, func(o Origin) bool { return o.author == ByPayload && o.Pos.File == at.File })
}

func (e *Entry) value() reflect.Value { return e.section.value(&e.config) }

// slot identifies the entries that merge with, or replace, each other. Files, directories and links share one space of paths.
type slot struct {
	space Kind
	name  string
}

func (e *Entry) slot() slot {
	if kind := e.Kind(); kind != KindDirectory && kind != KindLink {
		return slot{kind, e.Name}
	}
	return slot{KindFile, e.Name}
}

// section is a part of an Ignition config that holds the entries of one kind.
type section struct {
	kind       Kind
	group, key string // its JSON path; key is empty unless it is a list
	split      func(*types.Config) []*Entry
	join       func(to, from *types.Config)
	value      func(*types.Config) reflect.Value
}

// sections are in the order in which a config is written out.
var sections = []*section{
	single(KindIgnition, "ignition", func(c *types.Config) *types.Ignition { return &c.Ignition }),
	single(KindKernelArguments, "kernelArguments", func(c *types.Config) *types.KernelArguments { return &c.KernelArguments }),
	list(KindGroup, "passwd", "groups", func(c *types.Config) *[]types.PasswdGroup { return &c.Passwd.Groups }),
	list(KindUser, "passwd", "users", func(c *types.Config) *[]types.PasswdUser { return &c.Passwd.Users }),
	list(KindDirectory, "storage", "directories", func(c *types.Config) *[]types.Directory { return &c.Storage.Directories }),
	list(KindDisk, "storage", "disks", func(c *types.Config) *[]types.Disk { return &c.Storage.Disks }),
	list(KindFile, "storage", "files", func(c *types.Config) *[]types.File { return &c.Storage.Files }),
	list(KindFilesystem, "storage", "filesystems", func(c *types.Config) *[]types.Filesystem { return &c.Storage.Filesystems }),
	list(KindLink, "storage", "links", func(c *types.Config) *[]types.Link { return &c.Storage.Links }),
	list(KindLUKS, "storage", "luks", func(c *types.Config) *[]types.Luks { return &c.Storage.Luks }),
	list(KindRAID, "storage", "raid", func(c *types.Config) *[]types.Raid { return &c.Storage.Raid }),
	list(KindUnit, "systemd", "units", func(c *types.Config) *[]types.Unit { return &c.Systemd.Units }),
}

// single returns a section that is one struct, and so has at most one entry.
func single[T any](kind Kind, group string, field func(*types.Config) *T) *section {
	s := &section{kind: kind, group: group}
	s.join = func(to, from *types.Config) { *field(to) = *field(from) }
	s.value = func(c *types.Config) reflect.Value { return reflect.ValueOf(field(c)).Elem() }
	s.split = func(c *types.Config) []*Entry {
		if isEmpty(s.value(c)) {
			return nil
		}
		e := &Entry{section: s}
		s.join(&e.config, c)
		return []*Entry{e}
	}
	return s
}

// list returns a section that is a list, with an entry for each item.
func list[T interface{ Key() string }](kind Kind, group, key string, field func(*types.Config) *[]T) *section {
	s := &section{kind: kind, group: group, key: key}
	s.join = func(to, from *types.Config) { *field(to) = append(*field(to), *field(from)...) }
	s.value = func(c *types.Config) reflect.Value { return reflect.ValueOf(&(*field(c))[0]).Elem() }
	s.split = func(c *types.Config) (entries []*Entry) {
		for _, item := range *field(c) {
			e := &Entry{section: s, Name: item.Key()}
			*field(&e.config) = []T{item}
			entries = append(entries, e)
		}
		return entries
	}
	return s
}

// isEmpty reports whether v holds no setting. Unlike reflect's IsZero, it is also true of a list without items.
func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		for i := range v.NumField() {
			if !isEmpty(v.Field(i)) {
				return false
			}
		}
		return true
	default:
		return v.IsZero()
	}
}
