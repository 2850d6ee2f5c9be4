package check_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/checktest"
	"github.com/imgforge/imgforge/render/check/model"
)

func TestASpecThatTheLockedReleaseCannotRead(t *testing.T) {
	checkOn := checktest.Master(t, check.Rules, map[string]string{
		"cluster.yaml": "version: 1\nbutane: [site.bu]\n",
		"site.bu":      "variant: fcos\nversion: 1.7.0\nstorage:\n  directories:\n    - path: /var/scratch\n      mode: 01777\n",
	})
	for release, refused := range map[string]bool{"43.20260119.3.1": true, "43.20260301.3.1": false, "": false} {
		system := model.NewSystem(layers.Role{}, nil, &lockfile.Lock{OS: lockfile.OS{Release: release}}, nil)
		var got []string
		for _, f := range checkOn(system) {
			if f.Rule == "ignition-spec" {
				got = append(got, f.Pos.String()+" "+f.Message)
			}
		}
		if (got != nil) != refused || refused && !strings.HasPrefix(got[0], "site.bu:6:13 directory /var/scratch has a setuid") {
			t.Errorf("%q: got %q", release, got)
		}
	}
}
