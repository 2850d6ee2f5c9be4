package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render"
)

func TestTheFirstMasterMayGoOnceApplyHasFoundAnother(t *testing.T) {
	p := testProject{t, t.TempDir()}
	renderMasters := func(masters ...int) error {
		cluster := "kubernetes: {endpoint: 192.0.2.10, vip: true}\nnodes:\n"
		for _, n := range masters {
			cluster += fmt.Sprintf("- {name: m%d, role: master, address: 192.0.2.1%[1]d/24}\n", n)
		}
		w, err := p.open(cluster)
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		_, err = w.Render(t.Context(), w.Project.Masters, render.Inputs{})
		return err
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	all := []string{"m1", "m2", "m3"}
	must(renderMasters(1))
	must(renderMasters(1, 2, 3))
	must(render.NoteTold(t.Context(), p.dir, "m1", all))
	must(render.NoteTold(t.Context(), p.dir, "m2", all))
	if err := renderMasters(3); !strings.Contains(fmt.Sprint(err), "so far (m1, m2) is listed") {
		t.Errorf("with only a master that apply has not reached: %v", err)
	}
	must(renderMasters(2, 3))
}
