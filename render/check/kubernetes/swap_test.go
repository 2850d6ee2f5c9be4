package kubernetes_test

import (
	"testing"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/render/check/checktest"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

func TestFedora45sSwap(t *testing.T) {
	link := func(target string) string {
		return "storage: {links: [{path: /etc/systemd/zram-generator.conf, overwrite: true, target: " + target + "}]}"
	}
	undone := link("/usr/lib/systemd/zram-generator.conf")
	for name, c := range map[string]struct{ fedora, cluster, fragment, want string }{
		"hidden by default":    {fedora: "45"},
		"hidden by a link":     {fedora: "45", fragment: link("/dev/null")},
		"undone":               {fedora: "45", fragment: undone, want: "error"},
		"undone and allowed":   {fedora: "45", fragment: undone, cluster: "kubelet: {failSwapOn: false}"},
		"undone and masked":    {fedora: "45", fragment: undone + "\nsystemd: {units: [{name: dev-zram0.swap, mask: true}]}"},
		"undone before 45":     {fedora: "44", fragment: undone},
		"undone, with no lock": {fragment: undone, want: "warning"},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"cluster.yaml": "version: 1\nbutane: [site.bu]\n" + c.cluster,
				"site.bu": checktest.Butane(c.fragment)}
			checkOn := checktest.Master(t, kubernetes.Rules, files)
			system := model.NewSystem(layers.Role{}, nil, &lockfile.Lock{OS: lockfile.OS{ReleaseVer: c.fedora}}, nil)
			got := ""
			for _, f := range checkOn(system) {
				if f.Rule == "swap" {
					got += string(f.Severity)
				}
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestALayersZramPackageIsSwap(t *testing.T) {
	findings := checktest.Project(t, kubernetes.Rules, map[string]string{
		"cluster.yaml": "version: 1\nlayers: [site]\n", "layers/site.yaml": "version: 1\npackages: [zram-generator-defaults]\n",
	})
	if !findings.HasErrors() || findings[0].Rule != "swap" {
		t.Errorf("got %v", findings)
	}
}
