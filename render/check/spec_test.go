package check_test

import (
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/model"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestASpecThatTheLockedReleaseCannotRead(t *testing.T) {
	w, err := render.Open(nodetest.Project(t, map[string]string{
		"cluster.yaml": "version: 1\nbutane: [site.bu]\n",
		"site.bu":      "variant: fcos\nversion: 1.7.0\nstorage:\n  directories:\n    - path: /var/scratch\n      mode: 01777\n",
	}), t.TempDir(), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	master := w.Project.Masters[0]
	config, err := w.Preview(t.Context(), master)
	if err != nil {
		t.Fatal(err)
	}
	for release, refused := range map[string]bool{"43.20260119.3.1": true, "43.20260301.3.1": false, "": false} {
		system := model.NewSystem(layers.Role{}, nil, &lockfile.Lock{OS: lockfile.OS{Release: release}}, nil)
		var got []string
		for _, f := range check.New(w.Project, time.Now(), check.Rules).Node(master, system, config) {
			if f.Rule == "ignition-spec" {
				got = append(got, f.Pos.String()+" "+f.Message)
			}
		}
		if (got != nil) != refused || refused && !strings.HasPrefix(got[0], "site.bu:6:13 directory /var/scratch has a setuid") {
			t.Errorf("%q: got %q", release, got)
		}
	}
}
