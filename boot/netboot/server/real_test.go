//go:build real

package server

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

// busy returns a server with a node at each stage that it can see, an alarm and a hostile stranger.
func busy(t *testing.T) *fixture {
	f := start(t, always)
	site := *f.Site()
	site.AddMissing(netboot.Missing{Name: "worker.raw.zst", Command: "imgforge build --role worker --format pxe"})
	f.Load(&site)
	f.record(journal.Opened, "")
	f.want(fixedAt, "GET /ignition?"+fixed, 200, "")
	f.want(fixedAt, "POST /installed?token=of-fixed&"+fixed, 200, "")
	f.want("192.0.2.66", "GET /ignition?"+fixed, 403, "")
	f.want("192.0.2.100", "GET /ipxe?"+roaming, 200, "")
	f.want("192.0.2.101",
		"GET /ipxe?mac=52:54:00:00:09:09&serial=%3Cimg%20src=x%20onerror=document.title=1%3E%3C/table%3E%22", 404, "")
	return f
}

func TestRealChromiumShowsThePage(t *testing.T) {
	f := busy(t)
	picture := filepath.Join(t.ArtifactDir(), "page.png")
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run " +
		"--disable-background-networking --disable-component-update --disable-sync --window-size=1280,640 --dump-dom")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	args = append(args, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+t.TempDir(), "--screenshot="+picture, f.url)
	page, err := exec.CommandContext(t.Context(), "chromium", args...).Output()
	check(t, err)
	for _, want := range []string{
		"<title>lab · imgforge</title>", `<td data-stage="installed">`,
		`<td data-stage="asked">`, `<td data-stage="not seen">`, "Second asker for fixed",
		`<td class="long">&lt;img src=x onerror=document.title=1&gt;&lt;/table&gt;"</td>`,
		"<code>imgforge build --role worker --format pxe</code>",
	} {
		if !bytes.Contains(page, []byte(want)) {
			t.Errorf("the browser's document lacks %s:\n%s", want, page)
		}
	}
}

const readMetrics = `import sys
from prometheus_client.parser import text_string_to_metric_families as parse
for family in parse(sys.stdin.read()):
    for sample in family.samples:
        labels = [sample.labels[name] for name in sorted(sample.labels, reverse=True)]  # the format gives them no order
        print(family.type, sample.name, *labels, int(sample.value))`

func TestRealPrometheusParserReadsTheMetrics(t *testing.T) {
	_, text := busy(t).ask("", "GET /metrics")
	parser := exec.Command("/usr/bin/python3", "-c", readMetrics) // Debian's, which has the module
	parser.Stdin, parser.Stderr = bytes.NewReader(text), t.Output()
	samples, err := parser.Output()
	check(t, err)
	for _, want := range []string{
		"counter imgforge_http_requests_total ignition 403 1\n",
		"counter imgforge_releases_total 1\n", "counter imgforge_second_askers_total 1\n",
		"gauge imgforge_nodes not seen 1\n", "gauge imgforge_unknown_machines 1\n", "gauge imgforge_missing_assets 1\n",
	} {
		if !bytes.Contains(samples, []byte(want)) || bytes.Contains(samples, []byte("unknown imgforge")) {
			t.Errorf("no %sin:\n%s", want, samples)
		}
	}
}
