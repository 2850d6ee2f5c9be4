//go:build real && linux

package main

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/imgforge/imgforge/boot/netboot/netboottest"
	"github.com/imgforge/imgforge/boot/netboot/pxe"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/render/nodetest"
)

// iPXE runs the entry script of a Matchbox export. The server has Matchbox's /assets, and reads a query as Matchbox does.
func TestRealIPXERunsTheEntryScriptForMatchbox(t *testing.T) {
	t.Parallel()
	const server, mac = "http://" + netboottest.ServerAddress, "52:54:00:00:00:01"
	const listed, serial = "0a1b2c3d-1122-3344-5566-778899aabbcc", "A+B 1&2"
	dir := nodetest.Project(t,
		map[string]string{"cluster.yaml": strings.Replace(smallRack, `mac: "`+mac+`"`, `mac: "`+mac+`", uuid: `+listed, 1)})
	exports := t.TempDir()
	mustRun(t, projectCommand(dir, "export", "--to", "matchbox", "--url", server, exports+"/matchbox"))
	mustRun(t, projectCommand(dir, "export", "--to", "dnsmasq", "--url", server, exports+"/dnsmasq"))

	lab, queries, routes := netboottest.NewLab(t), make(chan url.Values, 8), http.NewServeMux()
	routes.Handle("/assets/", http.FileServer(http.Dir(exports+"/matchbox")))
	routes.HandleFunc("/ipxe", func(w http.ResponseWriter, r *http.Request) {
		queries <- r.URL.Query()
		w.Write([]byte("#!ipxe\necho the profile boots\nexit 1\n"))
	})
	var listener net.Listener
	var err error
	lab.Server.Do(func() { listener, err = net.Listen("tcp", netboottest.ServerAddress+":80") })
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go http.Serve(listener, routes)
	lab.Router.Dnsmasq(netboottest.Leases, "--conf-file="+exports+"/dnsmasq/dnsmasq.conf")

	for uuid, boots := range map[string]bool{listed: true, "": true, "ffffffff-1122-3344-5566-778899aabbcc": false} {
		machine := lab.Boot(mac, qemu.Config{CPUs: 1, MemoryMiB: 128, UUID: uuid, Serial: serial})
		if !boots {
			machine.Want(bootTime, "this card is listed for the machine with the UUID")
		} else {
			machine.Want(bootTime, "the profile boots")
			if query := <-queries; query.Get("mac") != "52-54-00-00-00-01" || query.Get("serialhex") != "412b4220312632" {
				t.Errorf("the machine says that it is %v", query)
			}
		}
		machine.Kill()
	}
	if len(queries) > 0 {
		t.Errorf("a machine with the wrong UUID asked for a profile: %v", <-queries)
	}
}

func TestRealDnsmasqReplacesAnIPXEThatCannotBootLinux(t *testing.T) {
	t.Parallel()
	dir, exports, lab := nodetest.Project(t, map[string]string{"cluster.yaml": smallRack}), t.TempDir(), netboottest.NewLab(t)
	mustRun(t, projectCommand(dir, "export", "--to", "dnsmasq", "--url", "http://"+netboottest.ServerAddress, exports))
	lab.Router.Dnsmasq(netboottest.Leases, "--conf-file="+exports+"/dnsmasq.conf")
	var conn net.PacketConn
	var err error
	lab.Server.Do(func() { conn, err = net.ListenPacket("udp4", ":68") })
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, rom := range []struct {
		features []byte
		want     string
	}{
		{[]byte{pxe.FeatureHTTP, 1, 1, pxe.FeatureBzImage, 1, 1}, "boot.ipxe"},
		{[]byte{pxe.FeatureHTTP, 1, 1}, "undionly.kpxe"},
		{[]byte{pxe.FeatureBzImage, 1, 1}, "undionly.kpxe"},
	} {
		request, err := dhcpv4.NewDiscovery(net.HardwareAddr{0x52, 0x54, 0, 0, 9, 9}, dhcpv4.WithBroadcast(true),
			dhcpv4.WithOption(dhcpv4.OptUserClass("iPXE")), dhcpv4.WithOption(dhcpv4.OptClientArch(iana.INTEL_X86PC)),
			dhcpv4.WithGeneric(dhcpv4.GenericOptionCode(pxe.FeaturesOption), rom.features))
		if err != nil {
			t.Fatal(err)
		}
		conn.SetDeadline(time.Now().Add(bootTime))
		if _, err := conn.WriteTo(request.ToBytes(),
			&net.UDPAddr{IP: net.IPv4(192, 0, 2, 1), Port: dhcpv4.ServerPort}); err != nil {
			t.Fatal(err)
		}
		packet := make([]byte, 1500)
		n, _, err := conn.ReadFrom(packet)
		if err != nil {
			t.Fatal(err)
		}
		if offer, err := dhcpv4.FromBytes(packet[:n]); err != nil || offer.BootFileName != rom.want {
			t.Errorf("a ROM with the features %v gets %v, %v; want %s", rom.features, offer.Summary(), err, rom.want)
		}
	}
}
