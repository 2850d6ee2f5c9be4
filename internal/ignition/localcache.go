package ignition

import (
	"io/fs"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/keyscan"
)

// localCache holds what a fragment has read from the project, by name. The zero value is ready.
type localCache struct {
	infos               map[string]fs.FileInfo
	folders             map[string][]fs.DirEntry
	links, bytes, texts map[string]string
	holdsKey            map[string]bool
}

// cached calls load once for each name. A failure is not kept, so that each place that names the file reports it.
func cached[T any](e *embedder, cache *map[string]T, at *yaml.Node, name string, load func(string, diag.Pos) (T, diag.List)) T {
	value, known := (*cache)[name]
	if known {
		return value
	}
	value, problems := load(name, e.pos(at))
	if problems != nil {
		e.problems.Add(problems...)
		return value
	}
	if *cache == nil {
		*cache = map[string]T{}
	}
	(*cache)[name] = value
	return value
}

func asString(read func(string, diag.Pos) ([]byte, diag.List)) func(string, diag.Pos) (string, diag.List) {
	return func(name string, at diag.Pos) (string, diag.List) {
		data, problems := read(name, at)
		return string(data), problems
	}
}

func (e *embedder) stat(at *yaml.Node, name string) fs.FileInfo {
	return cached(e, &e.cache.infos, at, name, e.files.Stat)
}

func (e *embedder) readDir(at *yaml.Node, name string) []fs.DirEntry {
	return cached(e, &e.cache.folders, at, name, e.files.ReadDir)
}

func (e *embedder) readLink(at *yaml.Node, name string) string {
	return cached(e, &e.cache.links, at, name, e.files.ReadLink)
}

func (e *embedder) readBytes(at *yaml.Node, name string) string {
	return cached(e, &e.cache.bytes, at, name, asString(e.files.ReadFile))
}

func (e *embedder) readText(at *yaml.Node, name string) string {
	return cached(e, &e.cache.texts, at, name, asString(e.files.ReadText))
}

// holdsKey reports whether a file that readBytes has read holds a private key.
func (e *embedder) holdsKey(at *yaml.Node, name string) bool {
	return cached(e, &e.cache.holdsKey, at, name, func(string, diag.Pos) (bool, diag.List) {
		return keyscan.HoldsPrivateKey([]byte(e.cache.bytes[name])), nil
	})
}
