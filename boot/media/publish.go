package media

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fileinfo"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/internal/progress"
	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/render"
)

// recipe is part of the hash of every medium's inputs. Raise it when the same inputs come to give other media.
const recipe = "2"

// plan is a medium that may have to be made.
type plan struct {
	result       Result   // without the digest, the size and Unchanged
	stock, image string   // the digests of the release's disk and of the role's image, for the record
	inputs       []string // all that the contents depend on
	warnings     diag.List
	private      bool              // whether it holds secrets
	nodes        []render.Rendered // the nodes whose configs it holds
	// write makes the medium at path. It may leave other files in that folder.
	write func(path string) error
}

// mediumPath returns where a medium goes. Media for nodes, which hold keys, have a folder of their own.
func (j *job) mediumPath(name string, forNodes bool) string {
	if forNodes {
		return filepath.Join(cmp.Or(j.Dir, imagerecord.NodesDir(j.OutDir)), name)
	}
	return filepath.Join(cmp.Or(j.Dir, imagerecord.Dir(j.OutDir)), name)
}

func fileInputs(files []memFile) (inputs []string) {
	for _, m := range files {
		inputs = append(inputs, m.path, string(m.data))
	}
	return inputs
}

// publish writes a medium, unless the one that is there was made from the same inputs and is intact.
func (j *job) publish(ctx context.Context, p plan) (Result, error) {
	r := p.result
	defer progress.Start(ctx, "building "+filepath.Base(r.Path), 0).Done()
	inputs := fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q", recipe, r.Format, p.inputs)))
	if p.private {
		if err := keepFromGit(ctx, r.Path, filepath.Dir(r.Path) != imagerecord.Dir(j.OutDir)); err != nil {
			return Result{}, err
		}
	}
	var masters []string
	if slices.ContainsFunc(p.nodes, func(r render.Rendered) bool { return r.Node.Role.Kubernetes }) {
		masters = MasterList(j.workspace.Project)
	}
	record, _ := imagerecord.ReadMedium(r.Path) // a medium with no usable record is made again
	owner := render.ClusterIDOf(p.nodes)
	if err := CheckOwner(r.Path, record.Owner, owner); err != nil && fileinfo.Exists(r.Path) {
		return Result{}, err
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
			return Result{}, err
		}
	} else if !slices.Equal(record.Masters, masters) {
		record.Masters, record.Owner = masters, owner
		if err := writeRecord(record); err != nil {
			return Result{}, err
		}
	}
	r.Digest = record.Digest
	for _, f := range record.Files {
		r.Size += f.Size
	}
	return r, nil
}

// keepFromGit has git ignore a medium and, with wholeFolder, everything else in its folder too.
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

func (j *job) intact(record imagerecord.Medium) bool {
	if _, err := os.Stat(record.Path + ".sha256"); err != nil {
		return false
	}
	return !slices.ContainsFunc(record.Files, func(f imagerecord.File) bool {
		return !j.images.Stamps().Has(filepath.Join(filepath.Dir(record.Path), f.Path), f.SHA256)
	})
}

// replace writes the medium to a scratch folder and moves it into place. It then adds the medium's files and digest to
// the record, and writes that.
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
	if record.Files, err = j.syncAndList(ctx, staged); err != nil {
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
		err = errors.Join(err, j.images.Stamps().Note(filepath.Join(dir, f.Path), f.SHA256))
	}
	return errors.Join(err, atomicfile.Write(record.Path+".sha256", sums, 0o644), writeRecord(*record))
}

func writeRecord(record imagerecord.Medium) error {
	return atomicfile.WriteJSON(record.Path+imagerecord.MediumSuffix, record, 0o644)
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

// syncAndList flushes a medium's files to disk, and returns their digests and sizes.
func (j *job) syncAndList(ctx context.Context, staged string) (files []imagerecord.File, err error) {
	dir, name := filepath.Split(staged)
	err = fs.WalkDir(os.DirFS(dir), name, func(path string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		whole := filepath.Join(dir, path)
		if err := atomicfile.SyncDir(whole); err != nil || entry.IsDir() {
			return err
		}
		digest, size, err := j.images.Stamps().Digest(whole)
		files = append(files, imagerecord.File{Path: path, SHA256: digest, Size: size})
		return err
	})
	return files, err
}
