package ignition

import (
	"io/fs"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/keyscan"
)

// localCache holds what a fragment has read from the project.
type localCache map[localRead]any

// localRead is one way of reading one file, such as "stat" or "text".
type localRead struct{ how, name string }

// cached calls load once for each way of reading each file. A failure is not cached, so that it is reported at each
// place that names the file.
func cached[T any](e *embedder, how string, at *yaml.Node, name string, load func(string, diag.Pos) (T, diag.List)) T {
	if value, known := e.cache[localRead{how, name}]; known {
		return value.(T)
	}
	value, problems := load(name, e.pos(at))
	e.problems.Add(problems...)
	if problems == nil {
		e.cache[localRead{how, name}] = value
	}
	return value
}

func asString(read func(string, diag.Pos) ([]byte, diag.List)) func(string, diag.Pos) (string, diag.List) {
	return func(name string, at diag.Pos) (string, diag.List) {
		data, problems := read(name, at)
		return string(data), problems
	}
}

func (e *embedder) stat(at *yaml.Node, name string) fs.FileInfo {
	return cached(e, "stat", at, name, e.files.Stat)
}

func (e *embedder) readDir(at *yaml.Node, name string) []fs.DirEntry {
	return cached(e, "folder", at, name, e.files.ReadDir)
}

func (e *embedder) readLink(at *yaml.Node, name string) string {
	return cached(e, "link", at, name, e.files.ReadLink)
}

func (e *embedder) readBytes(at *yaml.Node, name string) string {
	return cached(e, "bytes", at, name, asString(e.files.ReadFile))
}

func (e *embedder) readText(at *yaml.Node, name string) string {
	return cached(e, "text", at, name, asString(e.files.ReadText))
}

// holdsKey reports whether data, the contents of the file called name, holds a private key.
func (e *embedder) holdsKey(at *yaml.Node, name, data string) bool {
	return cached(e, "key", at, name, func(string, diag.Pos) (bool, diag.List) {
		return keyscan.HoldsPrivateKey([]byte(data)), nil
	})
}
