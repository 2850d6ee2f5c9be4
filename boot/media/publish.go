package media

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/render"
)

// recipe counts the changes to what the same inputs are made into.
const recipe = "2"

// plan is a medium that may have to be made.
type plan struct {
	result       Result // less what only the files can tell
	stock, image string // for the record
	inputs       []string
	private      bool              // it holds secrets
	nodes        []render.Rendered // whose configs it holds
	// write makes the medium at path. It may leave other files in that folder.
	write func(path string) error
}

// place returns the path of a role's medium or, with a node, of that node's.
func (j *job) place(name, node string) string {
	if node != "" {
		return filepath.Join(cmp.Or(j.Dir, imagerecord.NodesDir(j.OutDir)), name)
	}
	return filepath.Join(cmp.Or(j.Dir, imagerecord.Dir(j.OutDir)), name)
}

func memberInputs(members []member) (inputs []string) {
	for _, m := range members {
		inputs = append(inputs, m.path, string(m.data))
	}
	return inputs
}

// publish brings a medium up to date, and adds it to the report.
func (j *job) publish(ctx context.Context, p plan) (Result, error) {
	r := p.result
	inputs := fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q", recipe, r.Format, p.inputs)))
	if p.private {
		if err := keepFromGit(ctx, r.Path, filepath.Dir(r.Path) != imagerecord.Dir(j.OutDir)); err != nil {
			return r, err
		}
	}
	var masters []string
	if slices.ContainsFunc(p.nodes, func(r render.Rendered) bool { return r.Node.Role.Kubernetes }) {
		masters = MasterList(j.workspace.Project)
	}
	record, _ := imagerecord.ReadMedium(r.Path) // one that is unusable is replaced
	owner := OwnerOf(p.nodes)
	if err := CheckOwner(r.Path, record.Owner, owner); err != nil && exists(r.Path) {
		return r, err
	}
	r.Unchanged = record.Inputs == inputs && j.intact(record)
	if !r.Unchanged {
		record = imagerecord.Medium{
			Version: imagerecord.Version, Format: r.Format, Role: r.Role, Node: r.Node, Platform: r.Platform, Inputs: inputs,
			Stock: p.stock, Image: p.image, Expires: r.Expires, Masters: masters, Owner: owner,
			Command: j.command(r.Role, j.Node), Path: r.Path,
		}
		if r.Format == imagerecord.ISO {
			record.Command = j.command(r.Role, r.Node)
		}
		if err := j.replace(ctx, p, &record); err != nil {
			if _, input := errors.AsType[diag.List](err); !input {
				err = fmt.Errorf("build %s: %w", r.Path, err)
			}
			return r, err
		}
	} else if !slices.Equal(record.Masters, masters) {
		record.Masters, record.Owner = masters, owner
		if err := writeRecord(record); err != nil {
			return r, err
		}
	}
	r.Digest = record.Digest
	for _, f := range record.Files {
		r.Size += f.Size
	}
	if r.Format == imagerecord.InstallDisk { // only a part of what was asked for
		j.report.Images = append(j.report.Images,
			build.Result{Role: r.Role, Format: r.Format, Path: r.Path, Digest: r.Digest, Size: r.Size, Unchanged: r.Unchanged})
	} else {
		j.report.Media = append(j.report.Media, r)
	}
	return r, nil
}

// keepFromGit has git ignore a medium and, if its folder is only for such media, all of that.
func keepFromGit(ctx context.Context, path string, wholeFolder bool) error {
	dir, name := filepath.Split(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if wholeFolder {
		if err := gitignore.Folder(dir); err != nil {
			return err
		}
	}
	return gitignore.Files(ctx, dir, name)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (j *job) intact(record imagerecord.Medium) bool {
	if _, err := os.Stat(record.Path + ".sha256"); err != nil {
		return false
	}
	return !slices.ContainsFunc(record.Files, func(f imagerecord.File) bool {
		return !j.stamps.Has(filepath.Join(filepath.Dir(record.Path), f.Path), f.SHA256)
	})
}

// replace makes the medium beside its place, moves it there, and completes and writes its record.
func (j *job) replace(ctx context.Context, p plan, record *imagerecord.Medium) error {
	dir, name := filepath.Split(record.Path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	scratch, err := atomicfile.TempDir(dir)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	staged := filepath.Join(scratch, name)
	if err := p.write(staged); err != nil {
		return err
	}
	if record.Files, err = j.list(ctx, staged); err != nil {
		return err
	}
	sums := build.Checksums(record.Files)
	record.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(sums))
	if record.Format != imagerecord.PXE {
		record.Digest, err = "sha256:"+record.Files[0].SHA256, os.Chmod(staged, modeOf(p.private))
	}
	if err != nil {
		return err
	}
	if err := moveInto(record.Path, staged); err != nil {
		return err
	}
	for _, f := range record.Files {
		err = errors.Join(err, j.stamps.Note(filepath.Join(dir, f.Path), f.SHA256))
	}
	return errors.Join(err, atomicfile.Write(record.Path+".sha256", sums, 0o644), writeRecord(*record))
}

func writeRecord(record imagerecord.Medium) error {
	text, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(record.Path+imagerecord.MediumSuffix, append(text, '\n'), 0o644)
}

func modeOf(private bool) fs.FileMode {
	if private {
		return 0o600
	}
	return 0o644
}

// moveInto replaces a file or folder. The old record goes first, so that it never describes the new medium.
func moveInto(path, staged string) error {
	if err := os.Remove(path + imagerecord.MediumSuffix); err != nil && !os.IsNotExist(err) {
		return err
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if err := os.Rename(path, staged+".old"); err != nil {
			return err
		}
	}
	return os.Rename(staged, path)
}

// list makes a medium's files durable, and describes them.
func (j *job) list(ctx context.Context, staged string) (files []imagerecord.File, err error) {
	dir, name := filepath.Split(staged)
	err = fs.WalkDir(os.DirFS(dir), name, func(path string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		whole := filepath.Join(dir, path)
		if err := atomicfile.SyncDir(whole); err != nil || entry.IsDir() {
			return err
		}
		digest, size, err := j.stamps.Digest(whole)
		files = append(files, imagerecord.File{Path: path, SHA256: digest, Size: size})
		return err
	})
	return files, err
}
