package media

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func TestABakeHasRoomForTheBaseToo(t *testing.T) {
	base, own := upstreamtest.Tar(upstreamtest.Member{Name: "os", Content: strings.Repeat("x", 50_000)}),
		upstreamtest.Tar(upstreamtest.Member{Name: "own"})
	image := upstreamtest.Image("amd64", nil, base, own)
	dir, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	must(t, dir.AppendImage(image))
	digest, err := image.Digest()
	must(t, err)
	for stockBase, want := range map[bool]int{true: len(base) + 2*len(own), false: 2*len(base) + 2*len(own)} {
		got, err := spaceFor(t.Context(), build.Result{Path: string(dir), Digest: digest.String()}, 1, stockBase)
		if err != nil || got != int64(want) {
			t.Errorf("with the release's base %t: %d bytes, want %d; %v", stockBase, got, want, err)
		}
	}
}
