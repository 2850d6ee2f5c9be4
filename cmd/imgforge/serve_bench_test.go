//go:build real && linux

package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/netboot/netboottest"
	"github.com/imgforge/imgforge/internal/nodetest"
	"github.com/imgforge/imgforge/internal/upstreamtest"
)

// eachNode has wrk ask for every worker in turn, at the path that its argument formats.
const eachNode = `local requests, i = {}, 0
function init(args)
  for n = 1, 999 do requests[n] = wrk.format(nil, string.format(args[1], math.floor(n / 256), n % 256)) end
end
function request() i = i % 999 + 1; return requests[i] end`

// load returns requests and bytes a second.
func load(b *testing.B, args ...string) (rate, throughput float64) {
	output, err := exec.Command("wrk", append([]string{"--threads", "1", "--duration", "2s"}, args...)...).CombinedOutput()
	match := regexp.MustCompile(`Requests/sec: +(\S+)\nTransfer/sec: +([\d.]+)([KMG]?)B`).FindStringSubmatch(string(output))
	if err != nil || match == nil || regexp.MustCompile("Non-2xx|Socket errors").Match(output) {
		b.Fatalf("wrk %q: %v\n%s", args, err, output)
	}
	rate, _ = strconv.ParseFloat(match[1], 64)
	throughput, _ = strconv.ParseFloat(match[2], 64)
	return rate, throughput * map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[match[3]]
}

// rackOfAThousand has live workers with their extension built, and a root filesystem of 128 MiB.
func rackOfAThousand(b *testing.B) string {
	rootfs, err := os.Create(filepath.Join(b.TempDir(), "rootfs"))
	if err == nil {
		_, err = io.CopyN(rootfs, rand.Reader, 128<<20)
	}
	if err != nil || rootfs.Close() != nil {
		b.Fatal(err)
	}
	u := upstreamtest.New(b, upstreamtest.Options{Artifacts: map[string]string{"metal/pxe/rootfs": rootfs.Name()}})
	defer u.Close()
	dir := nodetest.Project(b, map[string]string{"cluster.yaml": fleet(1000) + u.ClusterYAML()})
	u.WriteKey(dir)
	mustRun(b, projectCommand(dir, "lock"))
	mustRun(b, projectCommand(dir, "build", "--role", "worker", "--format", "pxe"))
	return dir
}

// mirror has nginx serve, as files, the bytes that s serves. It returns nginx's URL.
func mirror(b *testing.B, s served) string {
	files := map[string]string{"assets/rootfs.img": s.want("/assets/rootfs.img", 200, "")}
	for i := 1; i < 1000; i++ {
		for _, route := range []string{"ipxe", "ignition"} {
			mac := fmt.Sprintf("52-54-00-00-%02x-%02x", i>>8, i&255)
			files[route+"/"+mac] = s.want("/"+route+"?mac="+mac, 200, "ignition")
		}
	}
	b.ReportMetric(float64(len(files["ignition/52-54-00-00-00-01"])), "config-bytes")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || free.Close() != nil {
		b.Fatal(err)
	}
	settings := fmt.Sprintf("listen %s; root %s; sendfile on; tcp_nopush on; open_file_cache max=4000;", free.Addr(), nodetest.Project(b, files))
	netboottest.Start(b, netboottest.Nginx(b, settings)).Await(netboottest.NginxReady)
	return "http://" + free.Addr().String()
}

// BenchmarkServe alternates between imgforge and nginx, and reports medians of three.
// $IMGFORGE_PROGRAM names a build to measure in place of this tree's.
func BenchmarkServe(b *testing.B) {
	program, dir := os.Getenv("IMGFORGE_PROGRAM"), rackOfAThousand(b)
	if program == "" {
		program = shipped(b)
	}
	cmd := projectCommand(dir, "serve", "--offline", "--listen", "127.0.0.1:0", "--release", "always", "--any-address")
	cmd.Path = program
	p := netboottest.Start(b, cmd)
	s := served{p, b, dir, p.URL()}
	nginx, script := mirror(b, s), nodetest.Project(b, map[string]string{"each.lua": eachNode})+"/each.lua"
	compare := func(unit string, measure func(url, separator string) float64) {
		var ours, theirs []float64
		for range 3 {
			ours, theirs = append(ours, measure(s.url, "?mac=")), append(theirs, measure(nginx, "/"))
		}
		b.Logf("%s: imgforge %.0f, nginx %.0f", unit, ours, theirs)
		slices.Sort(ours)
		slices.Sort(theirs)
		b.ReportMetric(ours[1], unit)
		b.ReportMetric(ours[1]/theirs[1], strings.Split(unit, "-")[0]+"-of-nginx")
	}
	for b.Loop() {
		for _, route := range []string{"ipxe", "ignition"} {
			compare(route+"-requests/s", func(url, separator string) float64 {
				rate, _ := load(b, "--connections", "64", "--script", script, url, "--", "/"+route+separator+"52-54-00-00-%02x-%02x")
				return rate
			})
		}
		compare("asset-MB/s", func(url, _ string) float64 {
			_, throughput := load(b, "--connections", "8", "--timeout", "30s", url+"/assets/rootfs.img")
			return throughput / 1e6
		})
	}
	memory, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	if err != nil {
		b.Fatal(err)
	}
	peak, _ := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindStringSubmatch(string(memory))[1], 64)
	b.ReportMetric(peak*1024/1e6, "peak-MB")
}
