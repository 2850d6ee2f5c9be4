package server

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/status"
)

// Metrics counts what a server has done since it started.
type Metrics struct {
	// ProxyDHCP and TFTP are for those servers to count their answers and transfers.
	ProxyDHCP, TFTP prometheus.Counter

	releases, refusals, cuts, alarms, assetBytes, failedLoads prometheus.Counter

	requests *prometheus.CounterVec
	registry *prometheus.Registry
}

func newMetrics() Metrics {
	registry := prometheus.NewRegistry()
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	requests := prometheus.CounterOpts{Name: "imgforge_http_requests_total", Help: "HTTP requests, by route and status."}
	return Metrics{
		ProxyDHCP:   counter("imgforge_proxydhcp_answers_total", "Answers to PXE clients."),
		TFTP:        counter("imgforge_tftp_transfers_total", "Files sent whole by TFTP."),
		releases:    counter("imgforge_releases_total", "Configs released."),
		refusals:    counter("imgforge_refusals_total", "Configs refused."),
		cuts:        counter("imgforge_cut_transfers_total", "Releases that did not arrive whole."),
		alarms:      counter("imgforge_second_askers_total", "Requests that may have come from someone other than the node."),
		assetBytes:  counter("imgforge_asset_bytes_total", "Bytes of assets sent."),
		failedLoads: counter("imgforge_failed_loads_total", "Changes to the project that could not be loaded."),
		requests:    promauto.With(registry).NewCounterVec(requests, []string{"route", "code"}),
		registry:    registry,
	}
}

func (m *Metrics) countEvent(e journal.Event) {
	switch e.Kind {
	case journal.Released:
		m.releases.Inc()
	case journal.Refused:
		m.refusals.Inc()
	case journal.Cut:
		m.cuts.Inc()
	}
	if e.Alarm {
		m.alarms.Inc()
	}
}

// metrics answers with the counters, and with gauges that it makes anew from the present state.
func (s *Server) metrics(r request) int {
	report, err := s.report(r)
	if err != nil {
		return s.unavailable(r, err)
	}
	gauges := prometheus.NewRegistry()
	gauge := func(name, help string, labels prometheus.Labels) prometheus.Gauge {
		return promauto.With(gauges).NewGauge(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels})
	}
	broken := gauge("imgforge_project_broken", "1 while the last good state is served in place of the project.", nil)
	if s.broken.Load() {
		broken.Set(1)
	}
	gauge("imgforge_load_timestamp_seconds", "When the served state was loaded.", nil).Set(float64(r.site.since.Unix()))
	gauge("imgforge_missing_assets", "Assets that are needed and not built.", nil).Set(float64(len(r.site.Missing)))
	gauge("imgforge_unknown_machines", "Unlisted machines that have asked.", nil).Set(float64(len(report.Unknown)))
	for _, stage := range status.Stages {
		gauge("imgforge_nodes", "Listed nodes, by stage.", prometheus.Labels{"stage": string(stage)}).
			Set(float64(report.Count(stage)))
	}
	w := &trackingWriter{ResponseWriter: r.w}
	w.Header().Set("Cache-Control", "no-store")
	promhttp.HandlerFor(prometheus.Gatherers{s.Metrics.registry, gauges}, promhttp.HandlerOpts{}).ServeHTTP(w, r.Request)
	return cmp.Or(w.code, http.StatusOK)
}
