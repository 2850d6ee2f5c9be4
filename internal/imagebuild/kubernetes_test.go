package imagebuild

import (
	"testing"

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
