package imagebuild

import (
	"testing"

	"github.com/imgforge/imgforge/internal/filetree"
	"github.com/imgforge/imgforge/internal/layerfile"
	"github.com/imgforge/imgforge/internal/upstreamtest"
)

func TestAnImageHidesTheSwapOfItsBase(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.extendBase(upstreamtest.Member{Name: layerfile.ZramDefaults[1:], Content: "[zram0]\n"})
	if _, hidden := flatten(p.build(""))[layerfile.ZramConfig]; !hidden {
		t.Errorf("the image has no %s", layerfile.ZramConfig)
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
