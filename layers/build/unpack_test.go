package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm/header"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

// slowWalks returns walks of one layer's packages, whose headers say xz.
func slowWalks(t *testing.T, ctx context.Context) (walks []walkFunc) {
	u := newUnpacker(ctx, t.TempDir())
	t.Cleanup(u.stop)
	for i := range 2 * maxWriters {
		archive := rpmtest.Open(t, rpmtest.Package{Name: "p", Files: []rpmtest.File{
			{Path: "/a", Content: fmt.Sprint("first of ", i)}, {Path: "/b",
				HardLink: "/a"}, {Path: "/c"}, {Path: "/d", Content: "last"},
		}})
		archive.Header = must(archive.Header.Amend(header.String(header.PayloadCompressor, "xz")))
		walks = append(walks, u.walker("layer", archive))
	}
	if len(u.layers) != 1 {
		t.Fatal("the packages are not unpacked ahead")
	}
	return walks
}

func TestUnpackingAhead(t *testing.T) {
	walks := slowWalks(t, t.Context())
	for _, i := range []int{5, 0, 3, 0} {
		got := map[string]string{}
		err := walks[i](func(path string, body io.Reader) error {
			got[path] = string(must(io.ReadAll(body)))
			return nil
		})
		if want := map[string]string{"/a": fmt.Sprint("first of ", i), "/c": "", "/d": "last"}; err != nil ||
			!maps.Equal(got, want) {
			t.Errorf("package %d: got %q, %v", i, got, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := slowWalks(t, ctx)[5](nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancel", err)
	}
}
