package projectfs_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	profile  = "version: 1\n"
	manifest = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n"
)

func open(t *testing.T, files map[string]string) error {
	dir := nodetest.Project(t, files)
	w, err := render.Open(dir, filepath.Join(dir, "out"), time.Now())
	if err == nil {
		w.Close()
	}
	return err
}

func TestMisnamedFilesAreNotSkipped(t *testing.T) {
	for name, text := range map[string]string{
		"profiles/worker.yaml.txt": "labels: {a: b}\n", "profiles/worker.YML.TXT": profile, "profiles/worker.ymal": profile,
		"profiles/worker.yaml (1)": profile, "profiles/worker": profile,
		"profiles/worker.txt": profile, "profiles/worker.json": `{"version": 1}`,
		"layers/crio.yaml.txt": profile, "addons/x.yaml.txt": manifest, "addons/deep/x.json.txt": "{}", "addons/x": manifest,
		"Profiles/worker.yaml": profile, "profile/worker.yaml": profile,
		"addon/x.yaml": manifest, "add-ons/x.yaml": manifest, "Layers/a.yaml": profile,
		"cluster.yml": profile, "cluster.yml.txt": profile, "CLUSTER.YAML": profile,
		"cluster (1).yaml": profile, "cluster.txt": profile,
	} {
		findings, _ := errors.AsType[diag.List](open(t, map[string]string{name: text}))
		if len(findings) != 1 || !strings.HasPrefix(name, findings[0].File) || !strings.HasPrefix(findings[0].Hint, "rename") {
			t.Errorf("%s gives %v", name, findings)
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	const fragment = "variant: fcos\nversion: 1.6.0\nstorage: {files: [{path: /etc/a.yaml, contents: {local: app.yaml.txt}}]}\n"
	err := open(t, map[string]string{
		"profiles/worker.yaml": profile + "butane: [a.bu]\n", "profiles/a.bu": fragment, "profiles/app.yaml.txt": profile,
		"profiles/gpu.yaml.disabled": profile, "profiles/worker.yaml~": profile, "profiles/.worker.yaml.txt": profile,
		"profiles/README.txt": "Start each file with this line:\n\n  version: 1\n", "layer/notes.yaml": "a: b\n",
		"addons/x.yaml.j2": manifest, "addons/x.yaml.bak": manifest,
		"addons/README.md": manifest, "addons/LICENSE": "MIT\n", "cluster.md": "# Ours\n",
	})
	if err != nil {
		t.Error(err)
	}
}
