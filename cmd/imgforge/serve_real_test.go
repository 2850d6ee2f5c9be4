//go:build real && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/netboottest"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/layers/upstreamtest"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	labMAC    = "52:54:00:00:02:01"
	labSerial = "CZ 12/3&x"
	bootTime  = 5 * time.Minute
)

// bootableProject is built from a real kernel and nothing else, so a boot ends once that has started.
func bootableProject(t *testing.T) string {
	kernel, err := exec.LookPath("vmlinuz")
	if err != nil {
		t.Fatal(err)
	}
	u := upstreamtest.New(t, upstreamtest.Options{Artifacts: map[string]string{"metal/pxe/kernel": kernel}})
	defer u.Close()
	dir := nodetest.Project(t, map[string]string{
		"cluster.yaml": strings.Replace(smallRack, `mac: "52:54:00:00:00:01"`,
			`mac: "52:54:00:00:00:01", uuid: 0a1b2c3d-1122-3344-5566-778899aabbcc`, 1) +
			"  - {name: p1, role: plain, mac: " + labMAC +
			", address: 192.0.2.31/24, dhcp: true}\n  - {name: p2, role: plain, serial: '" + labSerial + "'}\n" +
			"kubernetes: {version: " + u.KubernetesVersion + "}\n" + u.ClusterYAML(),
		"profiles/plain.yaml": "version: 1\npayload: download\n",
	})
	u.WriteKey(dir)
	mustRun(t, projectCommand(dir, "lock"))
	mustRun(t, projectCommand(dir, "build", "--role", "plain", "--format", "pxe"))
	return dir
}

var earlyConsole = []string{"--kernel-argument", "console=ttyS0", "--kernel-argument", "earlyprintk=ttyS0"}

// firmwares returns machines that are iPXE, and ones that must be given it.
func firmwares(t *testing.T) map[string]qemu.Config {
	// QEMU's only PXE for BIOS is iPXE. Under another user class it is treated as any other ROM.
	// The lease replaces that setting, so the iPXE that it loads does not inherit it.
	script := filepath.Join(nodetest.Project(t, map[string]string{"rom": "#!ipxe\nset net0.dhcp/user-class vendor\nautoboot\n"}),
		"rom")
	return map[string]qemu.Config{
		"iPXE": {CPUs: 1, MemoryMiB: 256},
		"BIOS": {CPUs: 1, MemoryMiB: 256, Kernel: "/usr/lib/ipxe/ipxe.lkrn", Initrd: script},
		"UEFI": {CPUs: 1, MemoryMiB: 256, UEFI: true, Args: []string{"-global", "virtio-net-pci.romfile="}},
	}
}

func wantKernel(t *testing.T, lab *netboottest.Lab, mac string, config qemu.Config, configURL string) {
	t.Helper()
	machine := lab.Boot(mac, config)
	defer machine.Kill()
	if line := machine.Want(bootTime, `Command line: .*`); !strings.Contains(line, " ignition.config.url="+configURL+" ") {
		t.Errorf("the kernel would not fetch %s", configURL)
	}
}

func TestRealFirmwareBootsBesideAnotherDHCPServer(t *testing.T) {
	t.Parallel()
	dir := bootableProject(t)
	for name, config := range firmwares(t) {
		t.Run(name, func(t *testing.T) {
			lab := netboottest.NewLab(t)
			dhcp := lab.Router.Dnsmasq(netboottest.Leases)
			server := lab.Server.Start(projectCommand(dir,
				append([]string{"serve", "--offline", "--interface", netboottest.Link, "--release", "always"},
					earlyConsole...)...))
			url := server.URL()
			start := time.Now()
			wantKernel(t, lab, labMAC, config, url+"/ignition?mac=52-54-00-00-02-01")
			lease := dhcp.Await(`DHCPACK\(eth0\) (\S+)`)[1]
			want := map[string]string{"BIOS": "undionly.kpxe", "UEFI": "ipxe-x86_64.efi"}[name]
			if transfers := strings.Split(server.Log.String(), "msg=tftp file=")[1:]; len(transfers) != min(len(want), 1) ||
				want != "" && !strings.HasPrefix(transfers[0], want) {
				t.Errorf("want %q once by TFTP", want)
			}
			if m := netbootStatus(t, dir, "--offline").Nodes[1]; m.Stage != status.Booting ||
				m.Since.Before(start) || !strings.HasPrefix(m.Address, lease[:9]) {
				t.Errorf("status says %+v of a machine with the lease %s", m, lease)
			}
		})
	}
}

// The disk's boot sector prints a line, and stops.
func TestRealInstalledMachineGoesToItsDisk(t *testing.T) {
	t.Parallel()
	dir, lab := nodetest.Project(t, map[string]string{"cluster.yaml": smallRack}), netboottest.NewLab(t)
	if err := journal.Append(dir, journal.Event{Time: time.Now(), Kind: journal.Installed, Node: "m1"}); err != nil {
		t.Fatal(err)
	}
	sector := []byte{0xba, 0xf8, 0x03} // mov dx, 0x3f8
	for _, c := range []byte("\nFROM DISK\n") {
		sector = append(sector, 0xb0, c, 0xee) // mov al, c; out dx, al
	}
	sector = append(sector, 0xeb, 0xfe)
	disk := filepath.Join(t.TempDir(), "disk")
	image := make([]byte, 8<<20) // the BIOS needs whole cylinders
	copy(image, sector)
	image[510], image[511] = 0x55, 0xaa
	if err := os.WriteFile(disk, image, 0o600); err != nil {
		t.Fatal(err)
	}
	lab.Router.Dnsmasq(netboottest.Leases)
	server := lab.Server.Start(projectCommand(dir, "serve", "--offline", "--interface", netboottest.Link, "--window", "1h"))
	server.URL()
	machine := lab.Boot("52:54:00:00:00:01", qemu.Config{CPUs: 1, MemoryMiB: 128, Args: []string{
		"-drive", "if=none,id=disk,format=raw,file=" + disk, "-device", "virtio-blk-pci,drive=disk,bootindex=9",
	}})
	machine.Want(bootTime, "FROM DISK")
	server.Await(`msg=asked .*already installed`)
}

func TestRealNginxAndDnsmasqServeTheExports(t *testing.T) {
	t.Parallel()
	const url = "http://" + netboottest.ServerAddress + "/lab"
	dir, exports, machines := bootableProject(t), filepath.Join(t.TempDir(), "with space"), firmwares(t)
	mustRun(t,
		projectCommand(dir, append([]string{"export", "--to", "static", "--url", url, exports + "/static"}, earlyConsole...)...))
	mustRun(t, projectCommand(dir, "export", "--to", "dnsmasq", "--url", url, exports+"/dnsmasq"))
	withNginx := func(t *testing.T) *netboottest.Lab {
		lab := netboottest.NewLab(t)
		lab.Server.Start(netboottest.Nginx(t, `listen 80; include "`+exports+`/static/nginx.conf";`)).
			Await(netboottest.NginxReady)
		return lab
	}
	t.Run("as the DHCP server", func(t *testing.T) {
		lab := withNginx(t)
		dhcp := lab.Router.Dnsmasq(netboottest.Leases, "--conf-file="+exports+"/dnsmasq/dnsmasq.conf")
		wantKernel(t, lab, labMAC, machines["BIOS"], url+"/ignition/p1.ign")
		dhcp.Await(`DHCPACK\(eth0\) 192.0.2.31 (?s:.*)sent .*undionly.kpxe`)
		lab.Router.IP("address add 192.0.2.31/32 dev eth0")
		for from, want := range map[string]string{"192.0.2.1": "403 Forbidden", "192.0.2.31": `{"ignition":`} {
			if got := lab.Router.Output(exec.Command("curl", "-sS", "--noproxy", "*",
				"--interface", from, url+"/ignition/p1.ign")); !strings.Contains(got, want) {
				t.Errorf("%s gets %.100s", from, got)
			}
		}
	})
	for _, name := range []string{"BIOS", "UEFI"} {
		t.Run("as a proxy for "+name, func(t *testing.T) {
			lab, config := withNginx(t), machines[name]
			lab.Router.Dnsmasq(netboottest.Leases)
			lab.Server.Dnsmasq("--conf-file=" + exports + "/dnsmasq/dnsmasq-proxy.conf")
			config.Args = append(config.Args, "-smbios", "type=1,serial="+labSerial)
			wantKernel(t, lab, "52:54:00:00:09:09", config, url+"/ignition/p2.ign")
		})
	}
}
