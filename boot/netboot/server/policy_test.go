package server

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

var (
	once   = Options{Policy: netboot.Once}
	always = Options{Policy: netboot.Always}
)

const bootScript = "#!ipxe\nkernel http://server/assets/kernel a b\ninitrd --name main http://server/i\nboot\n"

func TestAnInstallHappensOnce(t *testing.T) {
	f := start(t, once)
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, "window closed: run imgforge serve open\nexit 1\n")
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "window closed")
	f.record(journal.Opened, "")
	f.want("192.0.2.100", "GET /ipxe?"+fixed, 200, bootScript)
	f.want(fixedAt, "POST /installed?token=of-fixed&"+fixed, 409, "no install")
	f.want(fixedAt, "HEAD /ignition?"+fixed, 200, "")
	f.want(fixedAt, "GET /ignition?serial=S-fixed", 200, string(config))
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "already released")
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, "already released")
	f.restart()
	f.want(fixedAt, "POST /installed?token=of-roaming&"+fixed, 403, "wrong token")
	f.want(fixedAt, "POST /installed?token=of-fixed&"+fixed, 200, "ok")
	f.want(fixedAt, "POST /installed?token=of-fixed&"+fixed, 200, "ok")
	f.Policy = netboot.Always
	f.restart()
	f.record(journal.Opened, "fixed")
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, "already installed")
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "already installed")
	f.record(journal.Reinstall, "fixed")
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, bootScript)
	f.want(fixedAt, "GET /ignition?"+fixed, 200, string(config))
	if text := f.journalText(); strings.Count(text, `"released"`) != 2 || strings.Count(text, `"refused"`) != 3 ||
		strings.Count(text, `"installed"`) != 1 || strings.Contains(text+f.log.String(), "of-fixed") {
		t.Errorf("the journal is:\n%s", text)
	}
}

func TestATheftBeforeThePowerOnRaisesAnAlarmThatStaysUntilTheReinstall(t *testing.T) {
	f := start(t, once)
	f.record(journal.Opened, "")
	f.want("192.0.2.66", "GET /ignition?"+roaming, 200, string(config))
	f.want("192.0.2.100", "GET /ipxe?"+roaming, 200, "already released")
	f.record(journal.Reinstall, "roaming")
	f.want("", "GET /", 200, "Second asker for roaming")
	f.want("192.0.2.100", "GET /ignition?"+roaming, 200, string(config))
	if _, page := f.ask("", "GET /"); bytes.Contains(page, []byte("Second asker")) {
		t.Error("the alarm outlasts the reinstall")
	}
}

// install takes the machine fixed through its installation, in a window that stays open.
func (f *fixture) install() {
	f.record(journal.Opened, "")
	f.want(fixedAt, "GET /ignition?"+fixed, 200, string(config))
	f.want(fixedAt, "POST /installed?token=of-fixed&"+fixed, 200, "ok")
}

func TestARenamedMachineStaysInstalled(t *testing.T) {
	f := start(t, once)
	f.install()
	renamed, site := *f.Site().Machines[0], &netboot.Site{Assets: f.Site().Assets}
	renamed.Name = "moved"
	site.Add(&renamed)
	f.Load(site)
	f.restart()
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, "serve reinstall moved")
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "already installed")
	f.record(journal.Reinstall, "moved")
	f.want(fixedAt, "GET /ignition?"+fixed, 200, string(config))
}

func TestARenamedMachineWhoseInstallerNeverReportedIsNotInstalledAgain(t *testing.T) {
	f := start(t, once)
	f.record(journal.Opened, "")
	f.want(fixedAt, "GET /ignition?"+fixed, 200, string(config))
	renamed, site := *f.Site().Machines[0], &netboot.Site{}
	renamed.Name = "moved"
	site.Add(&renamed)
	f.Load(site)
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, "already released")
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "already released")
}

func TestOnlyAReinstallLetsAnInstallerErase(t *testing.T) {
	f := start(t, always)
	request := func() string {
		t.Helper()
		code, body := f.ask(fixedAt, "GET /ignition?"+fixed)
		if code != 200 {
			t.Fatalf("%d %s", code, body)
		}
		_, request, _ := strings.Cut(string(body), " erases for ")
		return request
	}
	f.record(journal.Opened, "")
	if request() != "" {
		t.Error("an open window erases")
	}
	f.want(fixedAt, "POST /installed?token=of-fixed&kept=true&"+fixed, 200, "ok")
	f.want("", "GET /", 200, netboot.ReasonKept)
	seen := map[string]bool{"": true}
	for name, end := range map[string]func(){
		"closing it":  func() { f.record(journal.Closed, "fixed") },
		"closing all": func() { f.record(journal.Closed, "") },
		"its lapse":   func() { f.ahead.Add(int64(time.Hour)); f.record(journal.Opened, "fixed") },
		"a retry": func() {
			retry := journal.Event{Time: f.Now(), Kind: journal.Reinstall, Node: "fixed",
				Until: f.Now().Add(time.Hour), Reason: netboot.ReasonUnlessInstalled}
			check(t, journal.Append(f.dir, retry))
		},
	} {
		f.record(journal.Reinstall, "fixed")
		first := request()
		f.restart()
		if seen[first] || request() != first {
			t.Errorf("the request %q is not new, or changes between two boots", first)
		}
		seen[first] = true
		end()
		if request() != "" {
			t.Errorf("the request outlasts %s", name)
		}
	}
}

func TestAReinstallThatLapsesAsItBootsIsNoAlarm(t *testing.T) {
	f := start(t, once)
	f.install()
	f.record(journal.Reinstall, "fixed")
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, bootScript)
	f.ahead.Store(int64(time.Hour))
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "serve reinstall fixed")
	f.awaitMetric("imgforge_second_askers_total 0")
}

func TestTheWindow(t *testing.T) {
	f := start(t, once)
	f.record(journal.Opened, "fixed")
	f.want(fixedAt, "HEAD /ignition?"+fixed, 200, "")
	f.want(fixedAt, "GET /ignition?"+roaming, 403, "window closed")
	f.record(journal.Opened, "")
	f.record(journal.Closed, "fixed")
	f.want(fixedAt, "GET /ignition?"+fixed, 403, "window closed")
	f.want(fixedAt, "HEAD /ignition?"+roaming, 200, "")
	f.want(fixedAt, "GET /ignition?"+live, 403, "--release always")
	f.ahead.Store(int64(time.Hour))
	f.want(fixedAt, "GET /ignition?"+roaming, 403, "window closed")
}

func TestOnlyTheNodesOwnAddressGetsItsConfig(t *testing.T) {
	for _, o := range []Options{once, always} {
		f := start(t, o)
		f.record(journal.Opened, "")
		f.want("192.0.2.66", "GET /ignition?"+fixed, 403, "not the node's address")
		f.want(fixedAt+", 192.0.2.66", "GET /ignition?"+fixed, 403, "not the node's address")
		f.want(fixedAt, "GET /ignition?serial=S-roaming&"+fixed, 403, "serial number")
		f.want(fixedAt, "GET /ipxe?serial=other&"+fixed, 200, "exit 1")
		f.want(fixedAt, "GET /", 200, "Second asker for fixed")
		if !strings.Contains(f.log.String(), `level=ERROR msg="SECOND ASKER`) {
			t.Errorf("the log is quiet:\n%s", &f.log)
		}
		f.TrustedProxies = []netip.Prefix{}
		f.restart()
		f.want(fixedAt, "GET /ignition?"+fixed, 403, "not the node's address")
		f.AnyAddress = true
		f.restart()
		f.want("", "GET /ignition?"+fixed, 200, string(config))
	}
}

func TestAlways(t *testing.T) {
	f := start(t, always)
	for range 3 {
		f.want("192.0.2.100", "GET /ipxe?"+live, 200, bootScript)
		f.want("192.0.2.100", "GET /ignition?"+live, 200, string(config))
	}
	f.awaitMetric("imgforge_second_askers_total 0")
	f.want("192.0.2.66", "GET /ignition?"+live, 200, string(config))
	f.want("", "GET /", 200, "192.0.2.66 GOT ITS CONFIG")
	// No policy erases a disk outside the window.
	f.want(fixedAt, "GET /ipxe?"+fixed, 200, "window closed")
	if code, body := f.ask("", "GET /ignition?"+live, "Range", "bytes=2-7"); code != 206 || string(body) != "secret" {
		t.Errorf("a range: %d %.20q", code, body)
	}
}

func TestUnknownMachines(t *testing.T) {
	f := start(t, always)
	f.record(journal.Opened, "")
	const stranger = "mac=52:54:00:00:09:09&serial=%3Cscript%3E%0Ashell"
	for _, path := range []string{"/ipxe?", "/ignition?"} {
		if code, body := f.ask("", "GET "+path+stranger); code != 404 || bytes.Contains(body, []byte("shell")) {
			t.Errorf("%s: %d %s", path, code, body)
		}
	}
	f.want("", "GET /", 200, "<td>52:54:00:00:09:09</td><td></td><td class=\"long\">&lt;script&gt;\nshell</td>")
	site := *f.Site()
	site.Pool = &netboot.Machine{Role: "worker", Boot: site.Machines[0].Boot, Ignition: []byte("the pool's")}
	f.Load(&site)
	if _, body := f.ask("", "GET /ipxe?"+stranger); string(body) != bootScript {
		t.Errorf("a pool's script is %q", body)
	}
	f.want("", "GET /ignition?"+stranger, 200, "the pool's")
	f.want("", "POST /installed?token=&"+stranger, 403, "wrong token")
}

func TestRacingAskersGetOneConfig(t *testing.T) {
	f := start(t, once)
	for round := range 4 {
		f.record(journal.Reinstall, "roaming")
		var group sync.WaitGroup
		var whole, refused atomic.Int32
		for i := range 8 {
			group.Go(func() {
				// In every other round they share an address.
				switch code, body := f.ask(fmt.Sprint("192.0.2.", 100+i*(round%2)), "GET /ignition?"+roaming); {
				case code == 200 && bytes.HasPrefix(body, config):
					whole.Add(1)
				case code == 403:
					refused.Add(1)
				}
			})
		}
		group.Wait()
		if whole.Load() != 1 || refused.Load() != 7 {
			t.Fatalf("%d got the config, and %d were refused", whole.Load(), refused.Load())
		}
	}
	f.awaitMetric("imgforge_second_askers_total 28")
}

func TestACutTransferMayBeRetried(t *testing.T) {
	const request = "GET /ignition?" + roaming + " HTTP/1.1\r\nHost: h\r\nX-Forwarded-For: 192.0.2.100\r\n\r\n"
	for name, taken := range map[string]int{"nothing": 0, "a part": 5000, "nearly all": len(config) - 10} {
		t.Run(name, func(t *testing.T) {
			if runtime.GOOS != "linux" && taken == 0 {
				t.Skip("only Linux says what is unacknowledged")
			}
			f := start(t, once)
			f.record(journal.Opened, "")
			conn := f.dial(request)
			_, err := io.ReadFull(conn, make([]byte, taken))
			check(t, err)
			conn.Close()
			f.awaitMetric("imgforge_cut_transfers_total 1")
			f.restart()
			f.want("192.0.2.66", "GET /ignition?"+roaming, 403, "already released")
			f.want("192.0.2.100", "GET /ipxe?"+roaming, 200, bootScript)
			// A range would let a client take the config in pieces, none of them final.
			if code, body := f.ask("192.0.2.100", "GET /ignition?"+roaming, "Range", "bytes=5000-"); code != 200 ||
				!bytes.Equal(body, config) {
				t.Errorf("the retry: %d, %d bytes", code, len(body))
			}
			f.want("192.0.2.100", "GET /ignition?"+roaming, 403, "already released")
		})
	}
}

func TestTLS(t *testing.T) {
	authority := httptest.NewTLSServer(nil)
	defer authority.Close()
	f := start(t, Options{Policy: netboot.Once, TLS: &tls.Config{Certificates: authority.TLS.Certificates}})
	f.record(journal.Opened, "")
	f.want("", "GET /ignition?"+roaming, 400, "HTTPS")
	for _, want := range []int{http.StatusOK, http.StatusForbidden} {
		response, err := authority.Client().Get(strings.Replace(f.url, "http", "https", 1) + "/ignition?" + roaming)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode != want || bytes.Equal(body, config) != (want == http.StatusOK) {
			t.Errorf("%s, %d bytes, %v; want %d", response.Status, len(body), err, want)
		}
	}
}

func TestNothingIsReleasedWithoutTheJournal(t *testing.T) {
	f := start(t, always)
	check(t, os.RemoveAll(f.dir+"/state"))
	for _, path := range []string{"/ignition?" + live, "/ipxe?" + live, "/healthz"} {
		f.want("", "GET "+path, 503, "journal")
	}
}
