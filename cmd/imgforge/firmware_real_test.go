//go:build real && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/netboot/netboottest"
	"github.com/imgforge/imgforge/qemu"
)

// toolsFile returns the path of a file that scripts/install-tools has put beside its programs.
func toolsFile(t *testing.T, name string) string {
	kernel, err := exec.LookPath("vmlinuz")
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(filepath.Dir(kernel), "..", name)
}

// ownStackOnly has UEFI firmware boot with its own network stack, and without IPv6.
var ownStackOnly = []string{"-global", "virtio-net-pci.romfile=", "-fw_cfg", "name=opt/org.tianocore/IPv6Support,string=no"}

func TestRealUEFIBootsOverHTTP(t *testing.T) {
	t.Parallel()
	dir, ipxe := bootableProject(t), toolsFile(t, "ipxe2/usr/lib/ipxe")
	config := qemu.Config{CPUs: 1, MemoryMiB: 256, UEFI: true, Args: append([]string{
		"-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=no",
		"-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=no",
	}, ownStackOnly...)}
	t.Run("from serve", func(t *testing.T) {
		lab := netboottest.NewLab(t)
		lab.Router.Dnsmasq(netboottest.Leases)
		flags := []string{"serve", "--offline", "--verbose", "--interface", netboottest.Link, "--release", "always"}
		server := lab.Server.Start(projectCommand(dir, append(flags, earlyConsole...)...))
		wantKernel(t, lab, labMAC, config, server.URL()+"/ignition?mac=52-54-00-00-02-01")
		server.Await(`method=GET path=/assets/ipxe/ipxe-x86_64.efi .*status=200`)
		if strings.Contains(server.Log.String(), "msg=tftp") {
			t.Error("the machine used TFTP")
		}
	})
	t.Run("from the exports", func(t *testing.T) {
		const url = "http://" + netboottest.ServerAddress + "/lab"
		lab, exports := netboottest.NewLab(t), t.TempDir()
		mustRun(t, projectCommand(dir,
			append([]string{"export", "--to", "static", "--ipxe", ipxe, "--url", url, exports + "/static"}, earlyConsole...)...))
		mustRun(t, projectCommand(dir, "export", "--to", "dnsmasq", "--ipxe", ipxe, "--url", url, exports+"/dnsmasq"))
		lab.Server.Start(netboottest.Nginx(t, "listen 80; include "+exports+"/static/nginx.conf;")).Await(netboottest.NginxReady)
		dhcp := lab.Router.Dnsmasq(netboottest.Leases, "--conf-file="+exports+"/dnsmasq/dnsmasq.conf",
			"--conf-file="+exports+"/dnsmasq/dnsmasq-http.conf")
		wantKernel(t, lab, labMAC, config, url+"/ignition/p1.ign")
		if strings.Contains(dhcp.Log.String(), ".efi to ") {
			t.Error("the machine fetched iPXE by TFTP")
		}
	})
}

// The firmware trusts only Debian's test key, with which this signs iPXE 2.0 and Debian's shim. That
// shim stands in for Fedora's: it alone holds the certificate of the kernel, which is Debian's too.
func TestLongSecureBootStartsTheKernelThroughAShim(t *testing.T) {
	t.Parallel()
	dir, ipxe, work := bootableProject(t), t.TempDir(), t.TempDir()
	key := toolsFile(t, "secureboot/usr/share/ovmf/PkKek-1-snakeoil")
	mustRun(t, exec.Command("openssl", "rsa", "-in", key+".key", "-passin", "pass:snakeoil", "-out", work+"/key"))
	sign := func(program, name string) {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(ipxe, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		mustRun(t, exec.Command("sbsign", "--key", work+"/key", "--cert", key+".pem",
			"--output", filepath.Join(ipxe, name), toolsFile(t, program)))
	}
	firmware := toolsFile(t, "secureboot/usr/share/OVMF/OVMF_")
	config := qemu.Config{CPUs: 1, MemoryMiB: 512, Args: append([]string{
		"-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on",
		"-drive", "if=pflash,format=raw,readonly=on,file=" + firmware + "CODE_4M.secboot.fd",
		"-drive", "if=pflash,format=raw,snapshot=on,file=" + firmware + "VARS_4M.snakeoil.fd",
	}, ownStackOnly...)}
	boot := func(t *testing.T, want string) {
		lab := netboottest.NewLab(t)
		lab.Router.Dnsmasq(netboottest.Leases)
		flags := []string{"serve", "--offline", "--interface", netboottest.Link, "--release", "always", "--ipxe", ipxe}
		lab.Server.Start(projectCommand(dir, append(flags, earlyConsole...)...)).URL()
		lab.Boot(labMAC, config).Want(bootTime, want)
	}
	sign("ipxe2/usr/lib/ipxe/snponly.efi", "snponly.efi")
	t.Run("without it", func(t *testing.T) { boot(t, `Could not boot: .*`) })
	sign("secureboot/usr/lib/shim/shimx64.efi", "fedora/shimx64.efi")
	t.Run("with it", func(t *testing.T) { boot(t, `secureboot: Secure boot enabled`) })
}
