//go:build rig && linux

package rig_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot/netboottest"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/cmd/imgforge/cli"
	"github.com/imgforge/imgforge/qemu"
)

// asImgforge makes the test program be imgforge, which must be a process of its
// own to run in a lab's namespace.
const asImgforge = "IMGFORGE_RIG_AS_PROGRAM"

func init() {
	if os.Getenv(asImgforge) != "" {
		ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		os.Exit(cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
	}
}

func (p project) command(t testing.TB, args ...string) *exec.Cmd {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, append([]string{"-C", p.dir}, args...)...)
	cmd.Env = append(os.Environ(), asImgforge+"=1")
	return cmd
}

// Flags of serve and export. The last two spare the emulator what the probe of `imgforge test` does.
const (
	serialConsole  = "--kernel-argument=console=ttyS0"
	fixedAddresses = "--kernel-argument=norandmaps"
	coarseTimers   = "--kernel-argument=highres=off"
)

// serveOn starts `imgforge serve` with ProxyDHCP and TFTP.
func (p project) serveOn(t *testing.T, lab *netboottest.Lab, args ...string) *netboottest.Process {
	t.Helper()
	server := lab.Server.Start(p.command(t,
		append([]string{"serve", "--interface", netboottest.Link, serialConsole, fixedAddresses, coarseTimers}, args...)...))
	server.URL()
	return server
}

// statusOf returns what `imgforge status` says of a node.
func (p project) statusOf(t *testing.T, lab *netboottest.Lab, node string) status.Machine {
	t.Helper()
	var report status.Report
	must(t, json.Unmarshal([]byte(lab.Server.Output(p.command(t, "status", "--json"))), &report))
	for _, m := range report.Nodes {
		if m.Name == node {
			return m
		}
	}
	t.Fatalf("status lacks %s: %+v", node, report)
	return status.Machine{}
}

const plainMAC = "52:54:00:00:02:01"

// plainProject has a built node without Kubernetes, which says on its console who and where it is.
func plainProject(t *testing.T) project {
	p := newProject(t, settings{
		cluster: baked + lan + "nodes:\n  - {name: m1, role: master, address: 192.0.2.11/24}\n" +
			"  - {name: p1, role: plain, mac: " + plainMAC + ", address: 192.0.2.31/24}\n",
		files: map[string]string{
			"profiles/plain.yaml": "version: 1\nbutane: [plain.bu]\n",
			"profiles/plain.bu": `variant: fcos
version: 1.5.0
storage:
  files:
    - path: /etc/greet
      contents:
        inline: |
          while true; do # other lines may cut into one
            echo "GREETING from ${{ node.name }} as $(uname -n) at $(ip -brief -4 address | xargs)" >/dev/ttyS0
            sleep 2
          done
systemd:
  units:
    - {name: serial-getty@ttyS0.service, mask: true}
    - name: greet.service
      enabled: true
      contents: |
        [Service]
        ExecStart=/usr/bin/bash /etc/greet
        [Install]
        WantedBy=multi-user.target
`},
	})
	p.imgforge(t, "lock")
	p.imgforge(t, "build", "--role", "plain", "--format", "pxe")
	return p
}

func bootPlainNode(t *testing.T, lab *netboottest.Lab) {
	t.Helper()
	machine := lab.Boot(plainMAC, qemu.Config{MemoryMiB: 3072, CPUs: 1})
	machine.Want(bootLimit, `Linux version \S+`)
	machine.Want(bootLimit, `GREETING from p1 as p1 at .* 192\.0\.2\.31/24`)
}

// The node has a lease of 192.0.2.1xx in iPXE, and fetches its config from its own address.
func TestLongNetbootBIOS(t *testing.T) {
	p, lab := plainProject(t), netboottest.NewLab(t)
	lab.Router.Dnsmasq(netboottest.Leases)
	p.serveOn(t, lab, "--release", "always")
	bootPlainNode(t, lab)
	m := p.statusOf(t, lab, "p1")
	if m.Stage != status.Fetched || m.Address != "192.0.2.31" || len(m.Stages) != 3 || m.Alarms != nil {
		t.Errorf("status says %+v", m)
	}
}

func TestLongNginxServesAnExport(t *testing.T) {
	p, lab, dir := plainProject(t), netboottest.NewLab(t), t.TempDir()
	const url = "http://" + netboottest.ServerAddress + "/lab"
	p.imgforge(t, "export", "--to", "static", "--url", url, serialConsole, fixedAddresses, coarseTimers, dir+"/static")
	p.imgforge(t, "export", "--to", "dnsmasq", "--url", url, dir+"/dnsmasq")
	lab.Server.Start(netboottest.Nginx(t, "listen 80;\ninclude "+dir+"/static/nginx.conf;")).Await(netboottest.NginxReady)
	lab.Router.Dnsmasq(netboottest.Leases, "--conf-file="+dir+"/dnsmasq/dnsmasq.conf")
	bootPlainNode(t, lab)
}

func TestLongNetbootInstallsOnce(t *testing.T) {
	p := newProject(t, settings{cluster: baked + loneMaster + "    disks: {install: {serial: root}}\n"})
	p.imgforge(t, "lock")
	p.imgforge(t, "build", "--role", "master", "--format", "pxe")
	disk := filepath.Join(t.TempDir(), "blank.raw")
	run(t, "truncate", "--size", "12G", disk)
	// The disk comes after the network, whose card has no ROM: the firmware's own PXE must fetch iPXE.
	config := qemu.Config{UEFI: true, MemoryMiB: 4096, Args: []string{
		"-global", "virtio-net-pci.romfile=", "-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=no",
		"-drive", "if=none,id=root,format=raw,cache=unsafe,discard=unmap,file=" +
			disk, "-device", "virtio-blk-pci,drive=root,serial=root,bootindex=9",
	}}
	const mac, sentToDisk = "52:54:00:00:00:01", "imgforge: already installed"
	lab := netboottest.NewLab(t)
	lab.Router.Dnsmasq(netboottest.Leases)
	server := p.serveOn(t, lab, "--window", "2h")

	installer := lab.Boot(mac, config)
	installer.Want(5*time.Minute, `Linux version \S+`)
	installer.Want(bootLimit, `reboot: Restarting system`)
	installer.Kill()
	if m := p.statusOf(t, lab, "m1"); m.Stage != status.Installed {
		t.Fatalf("after the installer, status says %+v", m)
	}

	first := lab.Boot(mac, config)
	first.Want(5*time.Minute, sentToDisk)
	// Before the disk, the firmware waits minutes for its other ways of network boot.
	first.Want(bootLimit, `Command line:.* ignition\.firstboot .*ostree=|Command line:.*ostree=.* ignition\.firstboot`)
	awaitReady(t, p, lab, first)
	server.Await(`event=installed`)
	first.Kill()

	// The window is still open, so only the journal keeps the disk from being erased.
	server.Stop(syscall.SIGKILL)
	must(t, os.RemoveAll(p.dir+"/out"))
	p.serveOn(t, lab)
	second := lab.Boot(mac, config)
	second.Want(5*time.Minute, sentToDisk)
	if line := second.Want(bootLimit, `Command line:.*ostree=.*`); strings.Contains(line, "ignition.firstboot") {
		t.Errorf("the disk boots for the first time again: %s", line)
	}
	journal, err := os.ReadFile(p.dir + "/state/netboot.jsonl")
	if count := strings.Count(string(journal), `"released"`); err != nil || count != 1 {
		t.Errorf("%d releases (%v):\n%s", count, err, journal)
	}
}

func awaitReady(t *testing.T, p project, lab *netboottest.Lab, machine *netboottest.Machine) {
	t.Helper()
	deadEnd := regexp.MustCompile(netboottest.DeadEnds + `|\breboot: `)
	for start := time.Now(); ; time.Sleep(10 * time.Second) {
		m := p.statusOf(t, lab, "m1")
		progress := fmt.Sprintf("%4.0f s: %s", time.Since(start).Seconds(), m.Stage)
		if m.Stage == status.Ready {
			t.Logf("%s\n%s", progress, lab.Server.Output(p.command(t, "status")))
			return
		} else if end := deadEnd.FindString(machine.Console.String()); end != "" || time.Since(start) > bootLimit {
			t.Fatalf("%s, and not Ready %s", progress, end)
		}
		t.Log(progress)
	}
}
