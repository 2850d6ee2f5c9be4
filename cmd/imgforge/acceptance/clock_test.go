package acceptance

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
	"github.com/imgforge/imgforge/render"
)

func renderAt(t *testing.T, dir string, now time.Time) {
	w := must(render.Open(dir, dir+"/out", now))
	defer w.Close()
	must(w.Write(t.Context(), must(w.Render(t.Context(), must(w.Select("", "")), render.Inputs{}))))
}

func TestCertsCheckFailsOnWhatIsNotValidYet(t *testing.T) {
	dir := t.TempDir()
	renderAt(t, dir, time.Now().AddDate(1, 0, 0))
	var said bytes.Buffer
	status := cli.Run(t.Context(), []string{"-C", dir, "certs", "check"}, &said, &said)
	for _, file := range []string{"secrets/cluster/ca.crt", "secrets/nodes/master.pem", "out/master.ign"} {
		if _, line, _ := strings.Cut(said.String(), file+": "); status != 1 ||
			!strings.Contains(strings.Split(line, "\n")[0], "is not valid before") {
			t.Errorf("exit status %d, or no word of %s:\n%s", status, file, &said)
		}
	}
	imgforge(t, dir, "certs", "renew", "--authorities")
	imgforge(t, dir, "render")
	imgforge(t, dir, "certs", "check")
}

func TestRenderWithAFastClockLeavesValidConfigs(t *testing.T) {
	dir := t.TempDir()
	imgforge(t, dir, "render")
	renderAt(t, dir, time.Now().AddDate(2, 0, 0))
	imgforge(t, dir, "certs", "check")
}
