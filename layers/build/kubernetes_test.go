package build

import (
	"testing"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func TestAnImageHidesTheSwapOfItsBase(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.extendBase(upstreamtest.Member{Name: layers.ZramDefaults[1:], Content: "[zram0]\n"})
	if _, hidden := flatten(p.build(""))[layers.ZramConfig]; !hidden {
		t.Errorf("the image has no %s", layers.ZramConfig)
	}
}

func TestAnImageWithoutPluginsHasTheirFolder(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.write("layers/kubernetes.yaml", "version: 1\nfiles: [{path: /usr/bin/kubelet, inline: x, mode: '0755'}]\n")
	files := flatten(p.build(""))
	if _, packaged := files[filetree.CNIDir+"/bridge"]; packaged {
		t.Fatal("the image has plugins, so it shows nothing")
	}
	if _, found := files[filetree.CNIDir]; !found {
		t.Errorf("the image has no %s", filetree.CNIDir)
	}
}
