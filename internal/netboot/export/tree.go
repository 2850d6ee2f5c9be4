// Package export writes a site as files for other servers.
package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/netboot"
)

// markerName is the file by which a later export knows that it may replace a folder.
const markerName = ".imgforge-export.json"

type marker struct {
	Version int      `json:"version"`
	Files   []string `json:"files"`
}

// File is one file of a tree.
type File struct {
	netboot.Asset
	Secret bool
}

// Tree holds files by their paths.
type Tree map[string]File

func (t Tree) add(name string, data []byte) { t[name] = File{Asset: netboot.Asset{Data: data}} }

func (t Tree) addSecret(name string, data []byte) { t[name] = File{netboot.Asset{Data: data}, true} }

func (t Tree) addAssets(site *netboot.Site) {
	for name, asset := range site.Assets {
		t["assets/"+name] = File{Asset: asset}
	}
}

// Names returns the paths in order.
func (t Tree) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Write makes dir hold the tree and nothing else, so that a removed node's keys
// go too. It replaces only what an earlier export wrote.
func (t Tree) Write(ctx context.Context, dir string) error {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := replaceable(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	work, err := atomicfile.TempDir(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	fresh, old := filepath.Join(work, "new"), filepath.Join(work, "old")
	if err := t.fill(ctx, fresh); err != nil {
		return fmt.Errorf("write %s: %w", dir, err)
	}
	if err := os.Rename(dir, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(fresh, dir); err != nil {
		_ = os.Rename(old, dir) // if there was one
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(dir))
}

func (t Tree) fill(ctx context.Context, dir string) error {
	all := maps.Clone(t)
	if slices.ContainsFunc(t.Names(), func(name string) bool { return t[name].Secret }) {
		all.add(".gitignore", []byte("*\n"))
	}
	list, err := json.Marshal(marker{1, all.Names()})
	if err != nil {
		return err
	}
	all.addSecret(markerName, append(list, '\n'))
	for name, file := range all {
		if err := errors.Join(ctx.Err(), file.write(filepath.Join(dir, name))); err != nil {
			return err
		}
	}
	return nil
}

func (f File) write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if f.Secret {
		mode = 0o600
	}
	if f.Path == "" {
		return os.WriteFile(path, f.Data, mode)
	}
	from, err := f.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// replaceable fails if dir holds a file that no export put there.
func replaceable(dir string) error {
	var earlier marker
	if data, err := os.ReadFile(filepath.Join(dir, markerName)); err == nil && json.Unmarshal(data, &earlier) == nil {
		earlier.Files = append(earlier.Files, markerName)
		slices.Sort(earlier.Files)
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) && path == dir {
			return nil
		} else if err != nil || entry.IsDir() {
			return err
		}
		name, _ := filepath.Rel(dir, path) // which lies in dir
		if _, ours := slices.BinarySearch(earlier.Files, filepath.ToSlash(name)); ours {
			return nil
		}
		return diag.Errorf(diag.Pos{File: path}, "exists", "an export replaces its whole folder, and this file is not from an export").
			WithHint("export to a folder of its own, and copy from there").Err()
	})
}
