package media

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

const entryScript = "boot.ipxe"

// pxeSet is the contents of a folder to boot from.
type pxeSet struct {
	built map[string]string // the paths of the extension and the disk, by digest
	files []member
}

// pxe makes the folder from which a role or a node boots. Without a URL it has
// only the public files, which `serve` and `export` need.
func (j *job) pxe(ctx context.Context, t target) error {
	result := Result{Role: t.role.Name, Format: imagerecord.PXE,
		Path: j.place(imagerecord.PXE.Name(t.role.Name), ""), Installs: len(j.onDisk(t)) > 0}
	if j.Node != "" {
		result.Node, result.Path = j.Node, j.place(imagerecord.PXE.Name(j.Node), j.Node)
	} else if j.hasConfigs() {
		result.Path = j.place(imagerecord.PXE.Name(t.role.Name), t.role.Name)
	}
	var inputs []string
	for _, f := range liveFiles {
		digest, err := j.locked(ctx, f.artifact())
		if err != nil {
			return err
		}
		inputs = append(inputs, digest)
	}
	set, nodes, err := j.pxeSet(ctx, t)
	if err != nil {
		return err
	}
	for _, r := range nodes {
		if !r.Expires.IsZero() && (result.Expires.IsZero() || r.Expires.Before(result.Expires)) {
			result.Expires = r.Expires
		}
	}
	result.Usage = "it has no scripts or configs: `imgforge serve` and `imgforge export` make theirs, and --url adds them here"
	if j.URL != "" {
		result.Script, result.Fetches = j.url(entryScript), j.fetches(set.paths(result.Path)...)
		result.Usage = fmt.Sprintf("serve the folder at %s to these machines alone, "+
			"as it holds keys (which only you may read), and have iPXE boot %s", j.URL, result.Script)
		if result.Installs {
			result.Usage += "; " + j.installUsage()
		}
	}
	_, err = j.publish(ctx, plan{
		result: result, private: len(nodes) > 0, nodes: nodes,
		inputs: slices.Concat(inputs, slices.Sorted(maps.Keys(set.built)), memberInputs(set.files)),
		write: func(path string) error {
			live, err := j.liveOS(ctx)
			if err != nil {
				return err
			}
			return set.write(ctx, path, live)
		},
	})
	return err
}

func (j *job) pxeSet(ctx context.Context, t target) (set pxeSet, nodes []render.Rendered, err error) {
	set.built = map[string]string{}
	for _, live := range []bool{true, false} {
		c, err := j.render(ctx, t, live, j.URL)
		if err != nil {
			return set, nil, err
		}
		nodes = append(nodes, c.nodes...)
		if c.extension.Path != "" {
			set.built[c.extension.Digest] = c.extension.Path
		}
	}
	var choice []byte
	if len(nodes) > 0 {
		if choice, err = j.chooser(nodes); err != nil {
			return set, nil, err
		}
		set.files = append(set.files, member{entryScript, choice})
	}
	var disk Result
	if len(j.onDisk(t)) > 0 {
		if disk, err = j.installDisk(ctx, t); err != nil {
			return set, nil, err
		}
		set.built[disk.Digest] = disk.Path
	}
	for _, r := range nodes {
		files, err := j.pxeFiles(r, disk)
		if err != nil {
			return set, nil, err
		}
		set.files = append(set.files, files...)
	}
	return set, nodes, nil
}

// nodeFile keeps a node that is named boot from taking the entry script's name.
func nodeFile(r render.Rendered, extension string) string {
	return "node-" + r.Node.Output() + extension
}

// pxeFiles returns a node's script, config and any initrd.
func (j *job) pxeFiles(r render.Rendered, disk Result) (files []member, err error) {
	boot := Boot{
		Node: r.Node, Config: r.Config, Extra: j.KernelArguments, Ignition: j.url(nodeFile(r, ".ign")),
		Kernel: j.url(liveFiles[0].name), Initramfs: j.url(liveFiles[1].name), Rootfs: j.url(liveFiles[2].name),
	}
	if initrd := Initrd(r.Node); initrd != nil {
		boot.Initrd, files = j.url(nodeFile(r, ".img")), []member{{nodeFile(r, ".img"), initrd}}
	}
	script, err := boot.IPXE()
	if err != nil {
		return nil, err
	}
	config, err := j.liveConfig(r, disk, "")
	return append(files, member{nodeFile(r, ".ipxe"), script}, member{nodeFile(r, ".ign"), config}), err
}

// liveConfig returns what the live OS boots with: the node's config, or its
// installer's, which finds the disk at the path onMedium or else by URL.
func (j *job) liveConfig(r render.Rendered, disk Result, onMedium string) ([]byte, error) {
	if !Installs(r.Node) {
		return r.Config.AppendIgnition(nil), nil
	}
	config, err := Installer{
		Node: r.Node, Config: r.Config, Extra: j.KernelArguments,
		DiskURL: j.url(filepath.Base(disk.Path)), DiskSHA256: hex(disk.Digest), onMedium: onMedium,
	}.Ignition()
	if err != nil {
		return nil, err
	}
	return j.Reinstall.AddTo(config)
}

// chooser returns the script that leads each machine to its own. A machine that
// is not listed gets no node's keys, and loses no disk.
func (j *job) chooser(nodes []render.Rendered) ([]byte, error) {
	script := []string{"#!ipxe"}
	var problems diag.List
	for _, r := range nodes {
		chain := "chain " + j.url(nodeFile(r, ".ipxe"))
		macs := macsOf(r.Node)
		if len(macs) == 0 && len(nodes) == 1 {
			return []byte("#!ipxe\n" + chain + "\n"), nil
		} else if len(macs) == 0 {
			problems.Add(diag.Errorf(r.Node.Pos, "network",
				"nothing tells the node %s from its role's others when it boots", r.Node.Name).
				WithHint("give it a `mac`, or build its own set with --node"))
		}
		for _, mac := range macs {
			script = append(script, "iseq ${netX/mac} "+mac+" && "+chain+" ||")
		}
	}
	script = append(script, "echo imgforge: no node here could be booted for ${netX/mac}", "exit 1", "")
	return []byte(strings.Join(script, "\n")), problems.Err()
}

func macsOf(n *profiles.Node) (macs []string) {
	devices := []profiles.Device{n.Connections[0].Device}
	if bond := n.Connections[0].Bond; bond != nil {
		devices = append(devices, bond.Members...)
	}
	for _, d := range devices {
		if d.MAC != "" && !slices.Contains(macs, d.MAC) {
			macs = append(macs, d.MAC)
		}
	}
	return macs
}

// paths returns those of the set's files, once it is at dir.
func (s pxeSet) paths(dir string) (paths []string) {
	for _, f := range liveFiles {
		paths = append(paths, filepath.Join(dir, f.name))
	}
	for _, path := range s.built {
		paths = append(paths, filepath.Join(dir, filepath.Base(path)))
	}
	for _, m := range s.files {
		paths = append(paths, filepath.Join(dir, m.path))
	}
	return paths
}

func (s pxeSet) write(ctx context.Context, dir string, live []string) error {
	err := os.Mkdir(dir, 0o755)
	for i, f := range liveFiles {
		err = cmp.Or(err, linkFile(ctx, filepath.Join(dir, f.name), live[i]))
	}
	for _, path := range s.built {
		err = cmp.Or(err, linkFile(ctx, filepath.Join(dir, filepath.Base(path)), path))
	}
	for _, m := range s.files {
		private := filepath.Ext(m.path) == ".ign" ||
			filepath.Ext(m.path) == ".ipxe" && HoldsSecret(strings.Fields(string(m.data)))
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, m.path), m.data, modeOf(private)))
	}
	return err
}
