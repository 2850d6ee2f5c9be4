package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot/netboottest"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/render/nodetest"
)

// served is a project with a server on loopback that asks no cluster.
type served struct {
	*netboottest.Process
	t        testing.TB
	dir, url string
}

func projectCommand(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("imgforge", append([]string{"-C", dir}, args...)...)
	cmd.Env = append(os.Environ(), "IMGFORGE_CACHE="+filepath.Join(dir, "out", "cache"))
	return cmd
}

func serveProject(t testing.TB, dir string, args ...string) served {
	t.Helper()
	p := netboottest.Start(t, projectCommand(dir, append([]string{"serve", "--offline", "--listen", "127.0.0.1:0"}, args...)...))
	return served{p, t, dir, p.URL()}
}

// get returns 0 for a request that fails.
func (s served) get(path string) (int, string) {
	response, err := http.Get(s.url + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

func (s served) want(path string, code int, text string) string {
	s.t.Helper()
	got, body := s.get(path)
	if got != code || !strings.Contains(body, text) {
		s.t.Fatalf("%s: %d %.500q, want %d %q", path, got, body, code, text)
	}
	return body
}

func (s served) write(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func netbootStatus(t testing.TB, dir string, args ...string) (report status.Report) {
	t.Helper()
	text, err := projectCommand(dir, append([]string{"status", "--json"}, args...)...).Output()
	if err != nil || json.Unmarshal(text, &report) != nil {
		t.Fatalf("status: %v\n%s", err, text)
	}
	return report
}

const smallRack = `version: 1
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes:
  - {name: m1, role: master, mac: "52:54:00:00:00:01", address: 192.0.2.11/24, disks: {install: {path: /dev/sda}}}
`

func TestServeReloadsAndKeepsTheLastGoodState(t *testing.T) {
	s := serveProject(t, nodetest.Project(t, map[string]string{"cluster.yaml": smallRack}), "--release", "always")
	s.Await("rule=missing-asset hint=\"run `imgforge build --role master --format pxe`")
	s.want("/ignition?serial=W+1", 404, "unknown machine")
	mustRun(t, renderCommand(s.dir)) // which needs the secrets' lock
	for _, path := range []string{"m1.ign", "../m1.ign", "%2e%2e/%2e%2e/secrets/version", "nodes/m1.pem"} {
		s.want("/assets/"+path, 404, "no such asset")
	}

	const worker = "  - {name: w1, role: worker, serial: W+1}\n"
	s.write("cluster.yaml", smallRack+worker)
	s.Await(`reloaded the project" nodes=2`)
	s.want("/ipxe?serial=W+1", 200, "ignition.config.url="+s.url+"/ignition?serial=W%2B1 ")
	good := s.want("/ignition?serial=W%2B1", 200, "")
	if name := nodetest.Parse(t, []byte(good)).Text(t, "/etc/hostname"); name != "w1\n" {
		t.Errorf("the config is that of %q", name)
	}

	s.write("cluster.yaml", smallRack+strings.Replace(worker, "worker", "wroker", 1))
	s.Await(`unknown role .* at=cluster.yaml:5:22\n.*last good state is still served`)
	s.want("/ignition?serial=W+1", 200, good)
	s.want("/metrics", 200, "imgforge_project_broken 1\n")
	s.want("/", 200, "last good state")

	s.write("cluster.yaml", smallRack)
	s.Await(`reloaded the project" nodes=1`)
	s.want("/ignition?serial=W+1", 404, "unknown machine")
	s.want("/metrics", 200, "imgforge_project_broken 0\n")
}

func TestAPoolIsNeverInstalled(t *testing.T) {
	cluster := "disks: {install: {path: /dev/sda}, var: {path: /dev/sdb}}\n" + smallRack
	s := serveProject(t, nodetest.Project(t, map[string]string{"cluster.yaml": cluster}),
		"--release", "always", "--pool", "worker", "--window", "1h")
	script, config := s.want("/ipxe?mac=52:54:00:00:09:09", 200, "kernel "), s.want("/ignition?mac=52:54:00:00:09:09", 200, "")
	node := nodetest.Parse(t, []byte(config))
	if !strings.Contains(node.Text(t, "/etc/kubernetes/bootstrap-kubelet.conf"), "token:") ||
		strings.Contains(config, "coreos-installer") ||
		len(node.Config.Storage.Filesystems) > 0 || strings.Count(script, "\ninitrd ") != 1 {
		t.Errorf("an unknown machine gets:\n%s\n%s", script, config)
	}
}

// Four clients take configs while the server is killed, again and again.
func TestAKilledServerReleasesNothingTwice(t *testing.T) {
	const count = 60
	cluster := "disks: {install: {path: /dev/sda}}\n" + smallRack
	for i := range count {
		cluster += fmt.Sprintf("  - {name: p%d, role: plain, serial: P%[1]d}\n", i)
	}
	dir := nodetest.Project(t, map[string]string{"cluster.yaml": cluster, "profiles/plain.yaml": "version: 1\n"})
	mustRun(t, projectCommand(dir, "serve", "open"))
	var received [count]atomic.Int32
	for round := range 6 {
		s := serveProject(t, dir)
		var group sync.WaitGroup
		var taken atomic.Int32
		for client := range 4 {
			group.Go(func() {
				for i := range count {
					node := (i + client*count/4) % count
					if code, _ := s.get(fmt.Sprint("/ignition?serial=P", node)); code == 200 {
						received[node].Add(1)
						if taken.Add(1) == 5 && round < 5 {
							s.Stop(syscall.SIGKILL)
						}
					}
				}
			})
		}
		group.Wait()
		s.Stop(syscall.SIGKILL)
		if err := os.RemoveAll(filepath.Join(dir, "out")); err != nil {
			t.Fatal(err)
		}
	}
	whole := 0
	for i, m := range netbootStatus(t, dir, "--offline").Nodes[1:] {
		whole += int(received[i].Load())
		if received[i].Load() > 1 || m.Stage != status.Fetched {
			t.Errorf("%s was received %d times, and its stage is %q", m.Name, received[i].Load(), m.Stage)
		}
	}
	// A kill may cost each client the transfer that it had under way.
	if whole < count-5*4 {
		t.Errorf("only %d configs arrived", whole)
	}
}

// fakeAPI answers with the master's own certificate, and only to clients of its authority.
func fakeAPI(t *testing.T, dir string, nodes *atomic.Value) string {
	master := nodetest.Render(t, dir)["m1"]
	file := func(name string) []byte { return []byte(master.Text(t, "/etc/kubernetes/pki/"+name)) }
	pair, err := tls.X509KeyPair(file("apiserver.crt"), file("apiserver.key"))
	if err != nil {
		t.Fatal(err)
	}
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, nodes.Load())
	}))
	api.TLS = &tls.Config{Certificates: []tls.Certificate{pair},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	api.TLS.ClientCAs.AppendCertsFromPEM(file("ca.crt"))
	api.StartTLS()
	t.Cleanup(api.Close)
	return api.Listener.Addr().String()
}

func TestReadyIsWhatTheAPISaysOfThisBoot(t *testing.T) {
	s := serveProject(t, nodetest.Project(t, map[string]string{"cluster.yaml": smallRack}), "--window", "1h", "--any-address")
	s.want("/ignition?mac=525400000001", 200, "coreos-installer")
	var nodes atomic.Value
	api := fakeAPI(t, s.dir, &nodes)
	later, earlier := time.Now().Add(time.Minute).Truncate(time.Second), time.Now().Add(-time.Minute)
	for _, test := range []struct {
		ready string
		at    time.Time
		want  status.Stage
	}{{"Unknown", later, status.Fetched}, {"True", earlier, status.Fetched}, {"True", later, status.Ready}} {
		nodes.Store(fmt.Sprintf(`{"items": [{"metadata": {"name": "m1"}, "status": {"conditions": [
			{"type": "DiskPressure", "status": "True", "lastHeartbeatTime": %q},
			{"type": "Ready", "status": %q, "lastHeartbeatTime": %[1]q, "lastTransitionTime": %[1]q}]}}]}`,
			test.at.Format(time.RFC3339), test.ready))
		report := netbootStatus(t, s.dir, "--server", api)
		if m := report.Nodes[0]; m.Stage != test.want || report.APIError != "" ||
			m.Stage == status.Ready && !m.Since.Equal(later) {
			t.Errorf("%+v: %+v", test, report)
		}
	}
	impostor := fakeAPI(t, nodetest.Project(t, map[string]string{"cluster.yaml": smallRack}), &nodes)
	if report := netbootStatus(t, s.dir, "--server", impostor); report.Nodes[0].Stage != status.Fetched ||
		!strings.Contains(report.APIError, "certificate") {
		t.Errorf("another cluster's API is believed: %+v", report)
	}
}
