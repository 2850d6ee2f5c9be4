// Package server answers the HTTP requests of a network boot, under the release policy.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/status"
)

// Options say how a server behaves.
type Options struct {
	Policy netboot.Policy
	// AnyAddress releases a config to other addresses than the node's own.
	AnyAddress bool
	// TrustedProxies may name the client in X-Forwarded-For.
	TrustedProxies []netip.Prefix
	TLS            *tls.Config
	Journal        *journal.Journal
	Log            *slog.Logger
	Now            func() time.Time
	// Patience is how long a client may take over a request or its answer: by default 30 s.
	// DownloadPatience is that for each MiB of an asset: 5 minutes, as firmware can crawl.
	Patience, DownloadPatience time.Duration
}

// Server serves one site at a time. Its methods may be called at the same time.
type Server struct {
	Options
	Metrics Metrics

	site      atomic.Pointer[loaded]
	broken    atomic.Bool // the project as it is now cannot be loaded
	readiness atomic.Pointer[status.Readiness]
	sending   sync.Map     // a node's name → the channel whose token its one transfer holds
	transfers sync.RWMutex // each transfer holds it for reading
}

// loaded is a site with its scripts.
type loaded struct {
	*netboot.Site
	entry   []byte
	scripts map[*netboot.Machine][]byte
	since   time.Time
}

// New returns a server for a site.
func New(site *netboot.Site, o Options) *Server {
	o.Patience, o.DownloadPatience = cmp.Or(o.Patience, 30*time.Second), cmp.Or(o.DownloadPatience, 5*time.Minute)
	s := &Server{Options: o, Metrics: newMetrics()}
	s.Load(site)
	s.readiness.Store(&status.Readiness{})
	return s
}

// Load serves another site from the next request on.
func (s *Server) Load(site *netboot.Site) {
	l := &loaded{site, site.EntryScript(), map[*netboot.Machine][]byte{}, s.Now()}
	for _, m := range site.All() {
		l.scripts[m] = m.Script()
	}
	s.site.Store(l)
	s.broken.Store(false)
}

// Site returns what is being served.
func (s *Server) Site() *netboot.Site { return s.site.Load().Site }

// LoadFailed notes that the site is not that of the project as it is now.
func (s *Server) LoadFailed() {
	s.broken.Store(true)
	s.Metrics.failedLoads.Inc()
}

// SetReadiness passes on what the cluster's API said.
func (s *Server) SetReadiness(r status.Readiness) { s.readiness.Store(&r) }

// Serve answers requests until ctx is done, and then lets configs that are on their way arrive.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if s.TLS != nil {
		// This offers no HTTP/2, which neither iPXE nor deliver can use.
		listener = tls.NewListener(listener, s.TLS)
	}
	web := &http.Server{
		Handler: s, ReadTimeout: s.Patience, WriteTimeout: s.Patience, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	flush := time.NewTicker(time.Minute)
	defer flush.Stop()
	for {
		select {
		case err := <-failed:
			return err
		case <-flush.C:
			if err := s.Journal.Flush(); err != nil {
				s.Log.Error("cannot write the journal", "error", err)
			}
		case <-ctx.Done():
			return s.shutDown(web)
		}
	}
}

func (s *Server) shutDown(web *http.Server) error {
	grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	err := web.Shutdown(grace)
	if errors.Is(err, context.DeadlineExceeded) {
		err = web.Close()
	}
	s.transfers.Lock() // for good, so that none starts either
	return err
}

// request is one request, with the site as it was when it came.
type request struct {
	*http.Request
	w      http.ResponseWriter
	site   *loaded
	client netip.Addr
}

// route is a handler that returns the status that it sent.
type route struct {
	name   string
	method string
	handle func(*Server, request) int
}

const assetsPrefix = "/assets/"

var (
	routes = map[string]route{
		"/boot.ipxe":   {"boot", http.MethodGet, (*Server).entry},
		"/boot.ipxe.0": {"boot", http.MethodGet, (*Server).entry}, // dnsmasq's pxe-service adds the ending
		"/ipxe":        {"ipxe", http.MethodGet, (*Server).script},
		"/ignition":    {"ignition", http.MethodGet, (*Server).config},
		"/installed":   {"installed", http.MethodPost, (*Server).installed},
		"/healthz":     {"healthz", http.MethodGet, (*Server).health},
		"/metrics":     {"metrics", http.MethodGet, (*Server).metrics},
		"/":            {"page", http.MethodGet, (*Server).page},
	}
	assetsRoute = route{"assets", http.MethodGet, (*Server).asset}
)

func (s *Server) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r := request{req, w, s.site.Load(), s.clientOf(req)}
	to, found := routes[req.URL.Path]
	if !found && strings.HasPrefix(req.URL.Path, assetsPrefix) {
		to, found = assetsRoute, true
	}
	var code int
	switch {
	case !found:
		to.name, code = "other", r.fail(http.StatusNotFound, "no such page")
	case req.Method == to.method || req.Method == http.MethodHead && to.method == http.MethodGet:
		code = to.handle(s, r)
	default:
		w.Header().Set("Allow", strings.Replace(to.method, "GET", "GET, HEAD", 1))
		code = r.fail(http.StatusMethodNotAllowed, "use "+to.method)
	}
	s.Metrics.requests.WithLabelValues(to.name, strconv.Itoa(code)).Inc()
	if s.Log.Enabled(req.Context(), slog.LevelDebug) {
		// The query may hold a token.
		s.Log.Debug("request", "method", req.Method, "path", req.URL.Path, "address", r.client, "status", code)
	}
}

// clientOf returns the address of the nearest peer that is not a trusted proxy.
func (s *Server) clientOf(req *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(req.RemoteAddr) // which net/http sets
	client := peer.Addr().Unmap().WithZone("")
	if len(s.TrustedProxies) == 0 {
		return client
	}
	for _, hop := range slices.Backward(strings.Split(strings.Join(req.Header.Values("X-Forwarded-For"), ","), ",")) {
		before, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !slices.ContainsFunc(s.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(client) }) {
			break
		}
		client = before.Unmap().WithZone("")
	}
	return client
}

func (r request) fail(code int, why string) int {
	http.Error(r.w, why, code)
	return code
}

// unavailable answers so that Ignition and the installer try again.
func (s *Server) unavailable(r request, err error) int {
	s.Log.Error("cannot use the journal, so nothing is booted or released", "error", err)
	return r.fail(http.StatusServiceUnavailable, "the server cannot use its journal")
}

func (s *Server) health(r request) int {
	if err := s.Journal.Check(); err != nil {
		return s.unavailable(r, err)
	}
	text := "ok\n"
	if s.broken.Load() {
		text += "the project has a fault: its last good state is served\n"
	}
	for _, missing := range r.site.Missing {
		text += missing.String() + "\n"
	}
	return r.send(plainText, []byte(text))
}
