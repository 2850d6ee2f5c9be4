package server

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

func TestAssets(t *testing.T) {
	f := start(t, always)
	f.want("", "GET /assets/kernel?"+live, 200, string(f.kernel))
	f.awaitMetric(`imgforge_nodes{stage="booting"} 1`)
	if code, body := f.ask("", "GET /assets/kernel", "Range", "bytes=1000-2200000"); code != 206 ||
		!bytes.Equal(body, f.kernel[1000:2200001]) {
		t.Errorf("a range: %d, %d bytes", code, len(body))
	}
	if code, _ := f.ask("", "GET /assets/kernel", "Range", "bytes=99999999-"); code != 416 {
		t.Errorf("a range beyond the end: %d", code)
	}
	if head, _ := io.ReadAll(f.dial("HEAD /assets/kernel HTTP/1.0\r\n\r\n")); !bytes.Contains(head,
		[]byte("Content-Length: 3145745\r\n")) || len(head) > 500 {
		t.Errorf("HEAD gives %.500q", head)
	}

	check(t, os.Remove(f.dir+"/kernel"))
	check(t, os.Symlink("state/netboot.jsonl", f.dir+"/kernel"))
	f.want("", "GET /assets/kernel", 503, "has changed")
}

func TestAMachineThatLacksAnAssetGetsNoKernel(t *testing.T) {
	f := start(t, always)
	site := &netboot.Site{Assets: f.Site().Assets}
	site.Add(&netboot.Machine{Name: "a", Serial: "a", Ignition: config,
		Missing: []netboot.Missing{{Name: "a.raw", Command: "imgforge build"}}})
	site.AddMissing(site.Machines[0].Missing[0])
	f.Load(site)
	const message = "a.raw is missing: run `imgforge build`"
	f.want("", "GET /assets/a.raw", 404, message)
	f.want("", "GET /assets/kernel?serial=a", 404, message)
	f.want("", "GET /healthz", 200, message)
	f.want("", "GET /ignition?serial=a", 200, string(config))
}

func TestMalformedRequestsAndTraversal(t *testing.T) {
	f := start(t, always)
	get := func(target string) string {
		return "GET " + target + " HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"
	}
	answers := map[string]string{
		"\x16\x03\x01\x00\xff\r\n\r\n":                                      "400",
		"GET /ipxe\r\n\r\n":                                                 "400",
		"GET / HTTP/9.9\r\nHost: h\r\n\r\n":                                 "505",
		"PUT /assets/kernel HTTP/1.0\r\n\r\n":                               "405",
		"POST /ignition?" + live + " HTTP/1.0\r\n\r\n":                      "405",
		"POST /installed HTTP/1.1\r\nHost: h\r\nContent-Length: -1\r\n\r\n": "400",
		get("/ipxe?mac=" + strings.Repeat("5", 25_000)):                     "431",
		get("/installed?" + live):                                           "405",
		get("/ipxe"):                                                        "400",
		get("/ignition?mac=%00"):                                            "400", get("/assets/%zz"): "400",
	}
	for _, path := range []string{
		"", ".", "../state/netboot.jsonl", "state/netboot.jsonl", "%2e%2e/state/netboot.jsonl",
		"..%2fstate%2fnetboot.jsonl", "..\\state\\netboot.jsonl",
		"kernel/../state/netboot.jsonl", "kernel%00", f.dir + "/state/netboot.jsonl", "../ignition?" + live,
	} {
		answers[get("/assets/"+path)] = "404"
	}
	for request, want := range answers {
		answer, _ := io.ReadAll(f.dial(request))
		if len(answer) < 12 || string(answer[9:12]) != want || len(answer) > 400 {
			t.Errorf("%.80q: %.80q, want %s", request, answer, want)
		}
	}
	f.want("", "GET /boot.ipxe", 200, "#!ipxe\nchain ipxe?mac=${netX/mac:hexhyp}&uuid=${uuid}&serial=${serial:uristring}\n")
}

func TestSlowClientsAreDroppedAndHoldNobodyUp(t *testing.T) {
	f := start(t, Options{Policy: netboot.Once, Timeout: 2 * time.Second, DownloadTimeout: 2 * time.Second})
	f.record(journal.Opened, "")
	large := make([]byte, 32<<20) // more than a connection's buffers take
	site := *f.Site()
	site.Assets["large"] = netboot.Asset{Data: large}
	f.Load(&site)
	const download = "GET /assets/large HTTP/1.0\r\n\r\n"
	stalled := []io.Reader{f.dial(download)}
	for range 100 {
		stalled = append(stalled, f.dial("GET /ipxe?"+fixed+" HTTP/1.1\r\nHost:"))
	}
	f.want(fixedAt, "GET /ignition?"+fixed, 200, string(config))

	// One that keeps moving may take longer than the server's timeout.
	steady, taken := f.dial(download), int64(0)
	for n := int64(1); n > 0; taken += n {
		time.Sleep(200 * time.Millisecond)
		n, _ = io.CopyN(io.Discard, steady, 2<<20)
	}
	if taken < int64(len(large)) {
		t.Errorf("a steady download was cut after %d bytes", taken)
	}
	for i, conn := range stalled {
		if n, err := io.Copy(io.Discard, conn); err != nil || n >= int64(len(large)) {
			t.Fatalf("stalled client %d was not dropped: %d bytes, %v", i, n, err)
		}
	}
}

func TestTwoHundredDownloadsAtOnce(t *testing.T) {
	f := start(t, always)
	var begun, ended sync.WaitGroup
	begun.Add(200)
	want := sha256.Sum256(f.kernel)
	for range 200 {
		ended.Go(func() {
			response, err := client.Get(f.url + "/assets/kernel")
			begun.Done()
			if err != nil {
				t.Error(err)
				return
			}
			defer response.Body.Close()
			begun.Wait()
			sum := sha256.New()
			if _, err := io.Copy(sum, response.Body); err != nil || !bytes.Equal(sum.Sum(nil), want[:]) {
				t.Errorf("a download is damaged: %v", err)
			}
		})
	}
	ended.Wait()
	f.awaitMetric("imgforge_asset_bytes_total 629149000")
}
