package prepare

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestALinkToASecretIsNoAsset(t *testing.T) {
	targets := map[string]bool{"secrets/nodes/m1.pem": false, "out/m1.ign": false,
		"state/netboot.key": false, "out/images/nodes/m1.iso": false, "elsewhere/kernel": true}
	files := map[string]string{}
	for name := range targets {
		files[name] = "text"
	}
	dir := nodetest.Project(t, files)
	for target, public := range targets {
		link := filepath.Join(t.TempDir(), "kernel")
		if err := os.Symlink(filepath.Join(dir, target), link); err != nil {
			t.Fatal(err)
		}
		b := builder{Options: Options{Dir: dir, OutDir: dir + "/out"},
			Result: Result{Site: &netboot.Site{Assets: map[string]netboot.Asset{}}}}
		err := b.register(assets{{Name: "kernel", Path: link}})
		if _, served := b.Site.Assets["kernel"]; served != public || !public && !strings.Contains(err.Error(), "[unsafe-asset]") {
			t.Errorf("%s: served %t, %v", target, served, err)
		}
	}
}
