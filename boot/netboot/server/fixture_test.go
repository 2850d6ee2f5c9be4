package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/netboottest"
)

// The fixture's machines: fixed has a known address, roaming has none, and both are installed.
const (
	fixed   = "mac=52:54:00:00:00:01"
	roaming = "mac=52:54:00:00:00:02"
	live    = "mac=52:54:00:00:00:03"
	fixedAt = "192.0.2.11"
)

var config = []byte(`{"secret":"` + strings.Repeat("k", 100_000) + `"}`)

// fixture is a running server, which takes loopback for a proxy so that a test can ask from any address.
type fixture struct {
	*Server
	t        *testing.T
	dir, url string
	kernel   []byte
	log      netboottest.Output
	ahead    atomic.Int64 // of the server's clock
	stop     func()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, o Options) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), kernel: make([]byte, 3<<20+17)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.kernel)
	path := filepath.Join(f.dir, "kernel")
	check(t, os.WriteFile(path, f.kernel, 0o600))
	info, err := os.Stat(path)
	check(t, err)
	site := &netboot.Site{Cluster: "lab", Assets: map[string]netboot.Asset{"kernel": {Path: path, Info: info}}}
	boot := netboot.Boot{Kernel: "http://server/assets/kernel", Arguments: []string{"a", "b"},
		Initrds: []netboot.Initrd{{Name: "main", URL: "http://server/i"}}}
	for i, name := range []string{"fixed", "roaming", "live"} {
		m := &netboot.Machine{Name: name, MACs: []string{"52:54:00:00:00:0" + string(rune('1'+i))},
			Serial: "S-" + name, Install: name != "live", Token: "of-" + name, Boot: boot, Ignition: config}
		m.WithReinstall = func(request string) ([]byte, error) {
			return slices.Concat(config, []byte(" erases for "+request)), nil
		}
		if name == "fixed" {
			m.Addresses = []netip.Addr{netip.MustParseAddr(fixedAt)}
		}
		site.Add(m)
	}
	if o.TrustedProxies == nil {
		o.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	}
	o.Log = slog.New(slog.NewTextHandler(&f.log, nil))
	o.Now = func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }
	f.serve(site, o)
	t.Cleanup(func() { f.stop() })
	return f
}

func (f *fixture) serve(site *netboot.Site, o Options) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(f.t, err)
	o.Journal, err = journal.Open(f.dir)
	check(f.t, err)
	f.Server, f.url = New(site, o), "http://"+listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- f.Serve(ctx, listener) }()
	f.stop = func() {
		client.CloseIdleConnections()
		cancel()
		check(f.t, <-ended)
		_ = o.Journal.Close() // one test breaks it
	}
}

func (f *fixture) restart() {
	f.stop()
	f.serve(f.Site(), f.Options)
}

func (f *fixture) record(kind journal.Kind, node string) {
	check(f.t, journal.Append(f.dir, journal.Event{Time: f.Now(), Kind: kind, Node: node, Until: f.Now().Add(time.Hour)}))
}

func (f *fixture) journalText() string {
	text, err := os.ReadFile(filepath.Join(f.dir, "state/netboot.jsonl"))
	check(f.t, err)
	return string(text)
}

var client = &http.Client{Transport: &http.Transport{}}

// ask sends a request such as "GET /ipxe", from an address, with pairs of header names and values.
func (f *fixture) ask(from, request string, headers ...string) (int, []byte) {
	method, path, _ := strings.Cut(request, " ")
	r, _ := http.NewRequest(method, f.url+path, nil)
	r.Header.Set("X-Forwarded-For", from)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // callers compare it
	return response.StatusCode, body
}

func (f *fixture) want(from, request string, code int, text string) {
	f.t.Helper()
	got, body := f.ask(from, request)
	if got != code || !bytes.Contains(body, []byte(text)) || got != 200 && bytes.Contains(body, config[:20]) {
		f.t.Errorf("%s from %s: %d %.200q, want %d %.50q", request, from, got, body, code, text)
	}
}

// dial connects, and sends text.
func (f *fixture) dial(text string) *net.TCPConn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
	check(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = io.WriteString(conn, text) // the server may refuse it half way
	return conn.(*net.TCPConn)
}

func (f *fixture) awaitMetric(line string) {
	f.t.Helper()
	space := strings.LastIndex(line, " ")
	value, err := strconv.ParseFloat(line[space+1:], 64)
	check(f.t, err)
	line = fmt.Sprintf("%s %g", line[:space], value) // a large number is written with an exponent
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, body := f.ask("", "GET /metrics"); bytes.Contains(body, []byte(line+"\n")) {
			return
		} else if time.Now().After(deadline) {
			f.t.Fatalf("no %s in:\n%s", line, body)
		}
	}
}
