package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/project"
)

// KnownHosts is the name of the file, among the results, with the nodes' SSH host keys.
const KnownHosts = "known_hosts"

const butaneHeader = "# Rendered by imgforge; edits are lost. It holds private keys.\n"

// AppendButane appends the node's NODE.bu.
func (r Rendered) AppendButane(out []byte) []byte {
	return r.Config.AppendButane(append(out, butaneHeader...))
}

// Write puts the results in the output folder, all of them or none, and reports
// for each node whether its files changed.
func (w *Workspace) Write(ctx context.Context, result *Result) (changed []bool, err error) {
	unlock, err := w.lockOutput(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := atomicfile.Sweep(w.outDir); err != nil {
		return nil, err
	}
	batch := atomicfile.NewBatch(w.outDir)
	defer batch.Discard()
	add := func(name string, data []byte) (differs bool) {
		if err == nil {
			differs, err = batch.Add(name, data, 0o600)
		}
		return differs
	}
	// In any other folder, git is the user's to arrange.
	if sameFolder(w.outDir, filepath.Join(w.dir, "out")) && !w.files.Exists("out/.gitignore") {
		add(".gitignore", []byte("*\n"))
	}
	var buffer []byte
	for _, r := range result.Nodes {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		buffer = r.Config.AppendIgnition(buffer[:0])
		ignition := add(r.Node.Output()+".ign", buffer)
		buffer = r.AppendButane(buffer[:0])
		changed = append(changed, add(r.Node.Output()+".bu", buffer) || ignition)
		if r.Token != nil {
			add(r.Node.Output()+".token.yaml", []byte(kube.TokenSecret(*r.Token)))
		}
	}
	if err != nil {
		return nil, err
	}
	knownHosts, err := w.knownHosts(result)
	if add(KnownHosts, knownHosts); err != nil {
		return nil, err
	}
	w.noticeLeftovers()
	return changed, batch.Commit()
}

// lockOutput makes the output folder, and keeps out other projects that share it.
func (w *Workspace) lockOutput(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(w.outDir, 0o700); err != nil {
		return nil, err
	}
	if sameFolder(w.outDir, w.dir) { // which is locked already
		return func() {}, nil
	}
	return atomicfile.Lock(ctx, w.outDir)
}

func sameFolder(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// knownHosts lists every node that has a host key, not only those just rendered.
func (w *Workspace) knownHosts(result *Result) (file []byte, err error) {
	keys := make(map[*project.Node]string, len(result.Nodes))
	for _, r := range result.Nodes {
		keys[r.Node] = r.hostKey
	}
	for _, n := range w.Project.Nodes {
		key, rendered := keys[n]
		if !rendered {
			// Damage to another node's secrets is reported when that node is rendered.
			key, err = result.store.KnownHostKey(n.Name)
			if err := collect(new(diag.List), err); err != nil {
				return nil, err
			}
		}
		if key == "" {
			continue
		}
		file = append(file, n.Name...)
		for _, address := range n.Addresses {
			file = address.Addr().AppendTo(append(file, ','))
		}
		file = append(file, " "+key+"\n"...)
	}
	return file, nil
}

// noticeLeftovers names configs that could still be booted, though the project has no such node.
func (w *Workspace) noticeLeftovers() {
	current := map[string]bool{}
	for _, n := range w.Project.All() {
		current[n.Output()] = true
	}
	entries, _ := os.ReadDir(w.outDir) // only a courtesy depends on it
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".ign"); ok && !current[name] {
			w.Notices = append(w.Notices, fmt.Sprintf("%s belongs to no node of this project, and may hold keys", filepath.Join(w.outDir, entry.Name())))
		}
	}
}
