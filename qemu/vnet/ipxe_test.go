//go:build real

package vnet

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot/pxe"
	"github.com/imgforge/imgforge/qemu"
)

func serve(t testing.TB, n *Network, address string, handler http.HandlerFunc) net.Listener {
	t.Helper()
	l, err := n.Listen(address)
	must(t, err)
	go http.Serve(l, handler)
	return l
}

// The script fetches by name, by an address off the subnet, and from what is not there.
const ipxeScript = `#!ipxe
imgfetch http://203.0.113.9:8080/large || exit
imgstat
imgfetch http://quay.io/v2/ ||
imgfetch http://198.51.100.7/ ||
echo finished at ${ip} via ${gateway}
sleep 60
`

func TestRealIPXEBoots(t *testing.T) {
	for _, firmware := range []string{"BIOS", "UEFI"} {
		t.Run(firmware, func(t *testing.T) {
			n := start(t, site())
			serve(t, n, "boot.example.com:80", func(w http.ResponseWriter, r *http.Request) {
				if !strings.HasPrefix(r.RemoteAddr, "192.0.2.11:") {
					t.Errorf("the request came from %s", r.RemoteAddr)
				}
				io.WriteString(w, ipxeScript)
			})
			serve(t, n, "203.0.113.9:8080", func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 5_000_000)) })
			n.SetBootURL("http://boot.example.com/boot.ipxe")
			loaders, problems := pxe.FindLoaders("")
			if loaders["ipxe-x86_64.efi"] == nil {
				t.Fatal(problems)
			}
			n.SetUEFILoader(loaders["ipxe-x86_64.efi"])
			// The second boot follows a power cut.
			for range 2 {
				bootIPXE(t, n, firmware == "UEFI")
			}
			wantAttempts(t, n, "m1 looked up quay.io", "m1 tried 198.51.100.7:80 (tcp)")
			if leases := leasesOf(n); len(leases) != 1 || leases[0].Address != netip.MustParsePrefix("192.0.2.11/24") {
				t.Errorf("leases: %v", leases)
			}
		})
	}
}

func bootIPXE(t *testing.T, n *Network, uefi bool) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	socket, err := n.Attach("m1")
	must(t, err)
	var console strings.Builder
	vm, err := qemu.Start(ctx, qemu.Config{
		Accelerator: "tcg", CPUs: 1, MemoryMiB: 256, UEFI: uefi, Console: &console,
		NICs: []qemu.NIC{{MAC: m1MAC, Boot: true, Socket: socket}},
	})
	socket.Close()
	must(t, err)
	defer vm.Kill()
	for _, line := range []string{`large : 5000000 bytes`, `finished at 192\.0\.2\.11 via 192\.0\.2\.1$`} {
		if _, err := vm.Await(ctx, regexp.MustCompile(line)); err != nil {
			vm.Kill()
			t.Fatalf("%v\n%s", err, &console)
		}
	}
}
