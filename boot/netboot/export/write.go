package export

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/render"
)

const (
	// markerName is the file by which a later export knows what it may replace.
	markerName    = ".imgforge-export.json"
	markerVersion = 2
	ignoreName    = ".gitignore"
)

// Origin says which cluster and masters an export's configs were made for. A marker of version 1 lacks it.
type Origin struct {
	Masters []string `json:"masters,omitempty"`
	Owner   string   `json:"owner,omitempty"`
	// Project identifies the cluster of the exporting project, and stands in for Owner if the tree has no configs.
	Project string `json:"-"`
}

type marker struct {
	Version int      `json:"version"`
	Files   []string `json:"files"`
	Origin
	// Unfinished says that the files may be a mix of two exports'.
	Unfinished bool `json:"unfinished,omitempty"`
}

// readMarker returns the zero marker for a folder that has none that is usable.
func readMarker(dir string) (m marker) {
	if data, err := os.ReadFile(filepath.Join(dir, markerName)); err != nil || json.Unmarshal(data, &m) != nil {
		return marker{}
	}
	return m
}

// owner identifies the cluster whose keys the export holds. A marker of version 1 does not say, so owner then looks in
// the configs for the authority that signed a kubelet's certificate. That works for an installer's config too, which has
// the node's inside it.
func (m marker) owner(dir string) string {
	if m.Version != 1 {
		return m.Owner
	}
	for _, name := range m.Files {
		if path.Ext(name) != ".ign" || !filepath.IsLocal(name) {
			continue
		}
		data, _ := os.ReadFile(filepath.Join(dir, name)) // one that is gone holds no keys
		certificates := keyscan.Certificates(data)
		for _, kubelet := range certificates {
			if !slices.Contains(kubelet.Subject.Organization, "system:nodes") {
				continue
			}
			for _, ca := range certificates {
				if kubelet.CheckSignatureFrom(ca) == nil {
					return render.ClusterID(ca)
				}
			}
		}
	}
	return ""
}

func (m marker) write(dir string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, markerName), append(data, '\n'), 0o600)
}

// Write makes dir hold the tree and no other file, so that a removed node's keys go too. It replaces only what an
// earlier export wrote. It never replaces dir itself, which therefore keeps its mode and owner, and may be a mount
// point. If Write is killed, each file is wholly old or wholly new, and the next Write finishes the job.
func (t Tree) Write(ctx context.Context, dir string, origin Origin) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	earlier := readMarker(dir)
	if err := media.CheckOwner(dir, earlier.owner(dir), cmp.Or(origin.Owner, origin.Project, "no cluster yet")); err != nil {
		return err
	}
	present, err := clean(dir, earlier)
	if err != nil {
		return err
	}
	sweepBeside(dir)

	all := maps.Clone(t)
	if slices.ContainsFunc(t.Names(), func(name string) bool { return t[name].Secret }) {
		all.add(ignoreName, []byte("*\n"))
	}
	// The marker lists both the old and the new files meanwhile, so that a later export recognises whichever it finds.
	both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(present, all.Names()))))
	if err := (marker{markerVersion, both, earlier.Origin, true}).write(dir); err != nil {
		return err
	}
	if err := all.keepFromGit(ctx, dir); err != nil {
		return err
	}
	if err := all.replace(ctx, dir, present); err != nil {
		return fmt.Errorf("write %s: %w", dir, err)
	}
	return marker{markerVersion, all.Names(), origin, false}.write(dir)
}

// keepFromGit has git ignore the tree's secrets. It must run before any of them is written.
func (t Tree) keepFromGit(ctx context.Context, dir string) error {
	ignore, needed := t[ignoreName]
	if !needed {
		return nil
	}
	if err := atomicfile.Write(filepath.Join(dir, ignoreName), ignore.Data, 0o644); err != nil {
		return err
	}
	folders := map[string]bool{}
	for name, file := range t {
		if top, _, _ := strings.Cut(name, "/"); file.Secret {
			folders[top] = true
		}
	}
	return gitignore.Files(ctx, dir, slices.Sorted(maps.Keys(folders))...)
}

// replace swaps the present files for the tree's. It changes nothing until all the new files are on disk. Each is staged
// in its own final folder, since that folder too may be a mount point, or give its files a group.
func (t Tree) replace(ctx context.Context, dir string, present []string) error {
	staging := map[string]string{}
	discard := func() {
		for _, temp := range staging {
			os.RemoveAll(temp)
		}
	}
	defer discard()
	staged := func(name string) string { return filepath.Join(staging[path.Dir(name)], path.Base(name)) }
	for name, file := range t {
		if folder := path.Dir(name); staging[folder] == "" {
			if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
				return err
			}
			temp, err := atomicfile.TempDir(filepath.Join(dir, folder))
			if err != nil {
				return err
			}
			staging[folder] = temp
		}
		if err := cmp.Or(ctx.Err(), file.write(staged(name), filepath.Join(dir, name))); err != nil {
			return err
		}
	}
	for _, temp := range staging {
		if err := atomicfile.SyncFilesystem(temp); err != nil {
			return err
		}
	}
	for _, name := range t.Names() {
		if err := os.Rename(staged(name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	discard()
	// The files are removed in reverse order, so that the .gitignore goes after the keys.
	for _, name := range slices.Backward(present) {
		if _, kept := t[name]; !kept {
			if err := removeWithEmptied(dir, name); err != nil {
				return err
			}
		}
	}
	return atomicfile.SyncFilesystem(dir)
}

// removeWithEmptied removes a file, and the folders that held nothing else.
func removeWithEmptied(dir, name string) error {
	err := os.Remove(filepath.Join(dir, name))
	for folder := path.Dir(name); folder != "." && os.Remove(filepath.Join(dir, folder)) == nil; {
		folder = path.Dir(folder)
	}
	return err
}

// write creates the file at path. It copies the owner of the file that it will replace, if this user is allowed to.
func (f File) write(path, replaced string) error {
	mode := fs.FileMode(0o644)
	if f.Secret {
		mode = 0o600
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if old, err := os.Lstat(replaced); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = to.Chown(int(owner.Uid), int(owner.Gid))
	}
	return errors.Join(f.copyTo(to), to.Close())
}

func (f File) copyTo(w io.Writer) error {
	if f.Path == "" {
		_, err := w.Write(f.Data)
		return err
	}
	from, err := f.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(w, from)
	return err
}

// clean removes the unfinished files of a killed export, and returns the others, sorted.
// It fails, and removes nothing, if dir holds a file that no export put there.
func clean(dir string, earlier marker) (present []string, err error) {
	if earlier.Version > markerVersion {
		return nil, diag.Errorf(diag.Pos{File: filepath.Join(dir, markerName)},
			"format-version", "a later imgforge wrote this export").
			WithHint("upgrade imgforge").Err()
	}
	slices.Sort(earlier.Files)
	var unfinished []string
	err = filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(dir, file) // which lies in dir
		_, ours := slices.BinarySearch(earlier.Files, filepath.ToSlash(name))
		temporary, _ := filepath.Match(atomicfile.TempPattern, entry.Name())
		if temporary {
			unfinished = append(unfinished, file)
		}
		switch {
		case entry.IsDir() && (temporary || name == "lost+found"):
			return filepath.SkipDir
		case entry.IsDir() || temporary || name == markerName && earlier.Version > 0:
			return nil
		case !ours:
			return diag.Errorf(diag.Pos{File: file}, "exists",
				"an export replaces its whole folder, and this file is not from an export").
				WithHint("export to a folder of its own, and copy from there").Err()
		}
		present = append(present, filepath.ToSlash(name))
		return nil
	})
	for _, file := range unfinished {
		if err == nil {
			err = os.RemoveAll(file)
		}
	}
	slices.Sort(present)
	return present, err
}

// sweepBeside removes the keys that a killed export of version 1 left in the folder above its own.
func sweepBeside(dir string) {
	parent := os.DirFS(filepath.Dir(dir))
	for _, pattern := range []string{"/*/www/ignition", "/*/ignition"} {
		left, _ := fs.Glob(parent, atomicfile.TempPattern+pattern) // the pattern is valid
		for _, name := range left {
			if parts := strings.Split(name, "/"); parts[1] == "new" || parts[1] == "old" {
				os.RemoveAll(filepath.Join(filepath.Dir(dir), parts[0]))
			}
		}
	}
}
