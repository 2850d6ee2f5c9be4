package server

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/imgforge/imgforge/internal/netboot/journal"
	"github.com/imgforge/imgforge/internal/netboot/status"
)

// Metrics counts what a server has done since it started.
type Metrics struct {
	// ProxyDHCP and TFTP are for those servers to count their answers and transfers.
	ProxyDHCP, TFTP atomic.Int64

	releases, refusals, cuts, alarms, assetBytes, failedLoads atomic.Int64

	mu       sync.Mutex
	requests map[answer]int64
}

type answer struct {
	route string
	code  int
}

func (m *Metrics) count(route string, code int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.requests == nil {
		m.requests = map[answer]int64{}
	}
	m.requests[answer{route, code}]++
}

func (m *Metrics) note(e journal.Event) {
	switch e.Kind {
	case journal.Released:
		m.releases.Add(1)
	case journal.Refused:
		m.refusals.Add(1)
	case journal.Cut:
		m.cuts.Add(1)
	}
	if e.Alarm {
		m.alarms.Add(1)
	}
}

// exposition is Prometheus's text format. Its client library would slow the start
// of every command. No label's value comes from a client or a user, so none needs escaping.
type exposition struct{ strings.Builder }

func (e *exposition) family(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(e, "# HELP imgforge_%s %s\n# TYPE imgforge_%[1]s %[3]s\n", name, help, kind)
}

func (e *exposition) single(name, help string, value int64) {
	e.family(name, help)
	fmt.Fprintf(e, "imgforge_%s %d\n", name, value)
}

func (m *Metrics) writeRequests(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.family("http_requests_total", "HTTP requests, by route and status.")
	for _, a := range slices.SortedFunc(maps.Keys(m.requests), func(a, b answer) int { return cmp.Or(cmp.Compare(a.route, b.route), a.code-b.code) }) {
		fmt.Fprintf(e, "imgforge_http_requests_total{route=%q,code=\"%d\"} %d\n", a.route, a.code, m.requests[a])
	}
}

func (s *Server) metrics(r request) int {
	report, err := s.report(r)
	if err != nil {
		return s.unavailable(r, err)
	}
	var e exposition
	m := &s.Metrics
	m.writeRequests(&e)
	e.single("releases_total", "Configs released.", m.releases.Load())
	e.single("refusals_total", "Configs refused.", m.refusals.Load())
	e.single("cut_transfers_total", "Releases that did not arrive whole.", m.cuts.Load())
	e.single("second_askers_total", "Requests that may have come from someone other than the node.", m.alarms.Load())
	e.single("asset_bytes_total", "Bytes of assets sent.", m.assetBytes.Load())
	e.single("proxydhcp_answers_total", "Answers to PXE clients.", m.ProxyDHCP.Load())
	e.single("tftp_transfers_total", "Files sent whole by TFTP.", m.TFTP.Load())
	e.single("failed_loads_total", "Changes to the project that could not be loaded.", m.failedLoads.Load())
	var broken int64
	if s.broken.Load() {
		broken = 1
	}
	e.single("project_broken", "1 while the last good state is served in place of the project.", broken)
	e.single("load_timestamp_seconds", "When the served state was loaded.", r.site.since.Unix())
	e.single("missing_assets", "Assets that are needed and not built.", int64(len(r.site.Missing)))
	e.single("unknown_machines", "Unlisted machines that have asked.", int64(len(report.Unknown)))
	e.family("nodes", "Listed nodes, by stage.")
	for _, stage := range status.Stages {
		fmt.Fprintf(&e, "imgforge_nodes{stage=%q} %d\n", stage, report.Count(stage))
	}
	return r.send([]string{"text/plain; version=0.0.4; charset=utf-8"}, []byte(e.String()))
}
