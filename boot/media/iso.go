package media

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/render"
)

// A live system mounts its ISO at isoMount, and finds what imgforge has added in isoFolder.
const (
	isoMount  = "/run/media/iso"
	isoFolder = "/imgforge"
)

// iso is what sets one ISO apart from the release's.
type iso struct {
	members   []member // of its initrd
	arguments kargs.Change
	carried   string // the path of the extension or disk that it carries, if any
}

// isos makes one ISO for each of the target's nodes. Without a URL they carry what they would fetch.
func (j *job) isos(ctx context.Context, t target) error {
	live, err := j.render(ctx, t, true, cmp.Or(j.URL, "file://"+isoMount+isoFolder))
	if err != nil {
		return err
	}
	installed, err := j.render(ctx, t, false, j.URL)
	if err != nil {
		return err
	}
	for _, r := range live.nodes {
		if err := j.iso(ctx, r, Result{Path: live.extension.Path, Digest: live.extension.Digest}, ""); err != nil {
			return err
		}
	}
	if len(installed.nodes) == 0 {
		return nil
	}
	if j.URL == "" { // before the bake
		if err := needTools("xorriso"); err != nil {
			return err
		}
	}
	disk, err := j.installDisk(ctx, t)
	for _, r := range installed.nodes {
		if err == nil {
			err = j.iso(ctx, r, disk, installed.extension.Path)
		}
	}
	return err
}

// iso makes one node's. payload is what its live system needs, and later what the installed one fetches.
func (j *job) iso(ctx context.Context, r render.Rendered, payload Result, later string) error {
	image, onMedium := iso{arguments: argumentsFor(r.Node.Role, r.Config, j.KernelArguments)}, ""
	if err := image.arguments.Add.CheckForScript(); err != nil {
		return err
	}
	if j.URL == "" && payload.Path != "" {
		if slices.Contains(image.arguments.Add, "coreos.liveiso.fromram") {
			return diag.Errorf(diag.Pos{}, "bad-kernel-argument",
				"coreos.liveiso.fromram unmounts the ISO, which carries %s", filepath.Base(payload.Path)).
				WithHint("have the machine fetch that instead, with --url").Err()
		}
		image.carried, onMedium = payload.Path, isoMount+isoFolder+"/"+filepath.Base(payload.Path)
	}
	config, err := j.liveConfig(r, payload, onMedium)
	if err != nil {
		return err
	}
	image.members = slices.Concat([]member{{"config.ign", config}},
		keyfiles(r.Config, "etc/"+firstbootNetwork), varMembers(r.Node))
	stock, err := j.locked(ctx, stockISO)
	if err != nil {
		return err
	}
	name := r.Node.Output()
	result := Result{
		Role: r.Node.Role.Name, Node: name, Format: imagerecord.ISO, Path: j.place(imagerecord.ISO.Name(name), name),
		Expires: r.Expires, Installs: Installs(r.Node), Fetches: j.fetches(payload.Path, later),
	}
	if result.Installs {
		result.Usage = j.installUsage()
	} else if result.Fetches != nil {
		result.Usage = "every boot fetches the extension and checks its digest, so serve a copy that later builds leave alone"
	}
	_, err = j.publish(ctx, plan{
		result: result, private: true, nodes: []render.Rendered{r},
		inputs: append(memberInputs(image.members), stock, payload.Digest, fmt.Sprintf("%q", image.arguments)),
		write: func(path string) error {
			from, err := j.store.Artifact(ctx, stockISO)
			if err != nil {
				return err
			}
			return image.write(ctx, path, from)
		},
	})
	return err
}

// write derives the ISO from the release's. One that needs no more room stays the same but for its embed areas.
func (i iso) write(ctx context.Context, path, from string) error {
	initrd, err := compressedArchive(i.members)
	if err != nil {
		return err
	}
	areas, err := findAreas(from)
	if err != nil {
		return err
	}
	added := map[string]string{}
	if i.carried != "" {
		added[isoFolder+"/"+filepath.Base(i.carried)] = i.carried
	}
	if size := int64(len(initrd)); size > areas.initrd.size {
		larger := filepath.Join(filepath.Dir(path), "initrd")
		if err := create(larger, func(f *os.File) error { return f.Truncate(roundUp(size, isoBlock)) }); err != nil {
			return err
		}
		added["/"+areas.initrdFile] = larger
	}
	if len(added) == 0 {
		err = copyFile(ctx, path, from)
	} else if err = remaster(ctx, path, from, added); err == nil {
		areas, err = findAreas(path)
	}
	if err != nil {
		return err
	}
	return areas.fill(path, initrd, i.arguments)
}

// remaster writes the ISO anew with more files, given by their paths in it. It keeps
// the label, the ways of booting, and the short names that coreos-installer looks for.
func remaster(ctx context.Context, path, from string, added map[string]string) error {
	dir := filepath.Dir(path)
	args := []string{
		"-no_rc", "-abort_on", "FAILURE", "-report_about", "SORRY", "-follow", "param",
		"-indev", "stdio:stock", "-outdev", "stdio:" + filepath.Base(path),
		"-compliance", "iso_9660_level=1", "-joliet", "on", "-boot_image", "any", "replay",
	}
	err := symlink(from, filepath.Join(dir, "stock"))
	for i, name := range slices.Sorted(maps.Keys(added)) {
		link := fmt.Sprint("added", i)
		err = cmp.Or(err, symlink(added[name], filepath.Join(dir, link)))
		args = append(args, "-map", link, name, "-chmod", "0444", name, "--")
	}
	if err == nil {
		_, err = runTool(ctx, dir, "xorriso", append(args, "-uid", "0", "-gid", "0")...)
	}
	return err
}

func symlink(target, path string) error {
	target, err := filepath.Abs(target)
	if err != nil {
		return err
	}
	return os.Symlink(target, path)
}
