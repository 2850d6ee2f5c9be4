package pxe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/pin/tftp/v3"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/imgforge/imgforge/internal/diag"
)

func testServer() *Server {
	return &Server{
		Address: netip.MustParseAddr("192.0.2.2"), URL: "http://192.0.2.2:8080", Log: slog.New(slog.DiscardHandler),
		Loaders: Loaders{"undionly.kpxe": bytes.Repeat([]byte("bios"), 512),
			"ipxe-x86_64.efi": []byte("x64"), "ipxe-arm64.efi": []byte("arm")},
		Answers: prometheus.NewCounter(prometheus.CounterOpts{}), Transfers: prometheus.NewCounter(prometheus.CounterOpts{}),
	}
}

func pxeRequest(kind dhcpv4.MessageType, firmware byte, userClass string, more ...dhcpv4.Modifier) []byte {
	request, _ := dhcpv4.New(append([]dhcpv4.Modifier{
		dhcpv4.WithHwAddr(net.HardwareAddr{0x52, 0x54, 0, 0, 0, 1}), dhcpv4.WithMessageType(kind),
		dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000:UNDI:002001")),
		dhcpv4.WithGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, firmware}),
		dhcpv4.WithGeneric(dhcpv4.OptionClientMachineIdentifier, make([]byte, 17)),
		dhcpv4.WithGeneric(dhcpv4.OptionUserClassInformation, []byte(userClass)),
	}, more...)...)
	return request.ToBytes()
}

// withFeatures adds iPXE's list of features, after a bus ID whose bytes look like some.
func withFeatures(features ...byte) dhcpv4.Modifier {
	list := []byte{177, 5, 1, FeatureHTTP, 1, FeatureBzImage, 1}
	for _, feature := range features {
		list = append(list, feature, 1, 1)
	}
	return dhcpv4.WithGeneric(dhcpv4.GenericOptionCode(FeaturesOption), list)
}

const discover, request = dhcpv4.MessageTypeDiscover, dhcpv4.MessageTypeRequest

func TestAnswers(t *testing.T) {
	const script, silence = "http://192.0.2.2:8080/boot.ipxe", "(silence)"
	for name, test := range map[string]struct {
		packet []byte
		port   int
		want   string
	}{
		"BIOS":                {pxeRequest(discover, 0, ""), dhcpPort, "undionly.kpxe"},
		"BIOS, again":         {pxeRequest(request, 0, ""), bootPort, "undionly.kpxe"},
		"UEFI is told to ask": {pxeRequest(discover, 7, ""), dhcpPort, ""},
		"UEFI":                {pxeRequest(request, 7, ""), bootPort, "ipxe-x86_64.efi"},
		"UEFI's other code":   {pxeRequest(request, 9, ""), bootPort, "ipxe-x86_64.efi"},
		"arm64":               {pxeRequest(request, 11, ""), bootPort, "ipxe-arm64.efi"},
		"iPXE":                {pxeRequest(discover, 0, "iPXE"), dhcpPort, script},
		"iPXE, by RFC 3004":   {pxeRequest(discover, 11, "\x04iPXE"), dhcpPort, script},
		"a ROM that can boot Linux": {pxeRequest(discover, 0, "iPXE", withFeatures(FeatureHTTP, FeatureBzImage)),
			dhcpPort, script},
		"the same on UEFI":          {pxeRequest(discover, 7, "iPXE", withFeatures(FeatureHTTP, FeatureEFI)), dhcpPort, script},
		"a ROM without HTTP":        {pxeRequest(discover, 0, "iPXE", withFeatures(FeatureBzImage)), dhcpPort, "undionly.kpxe"},
		"a ROM without bzImage":     {pxeRequest(discover, 0, "iPXE", withFeatures(FeatureHTTP)), dhcpPort, "undionly.kpxe"},
		"UEFI's ROM without HTTP":   {pxeRequest(discover, 7, "iPXE", withFeatures(FeatureEFI)), dhcpPort, "ipxe-x86_64.efi"},
		"a ROM with none to follow": {pxeRequest(discover, 6, "iPXE", withFeatures(FeatureEFI)), dhcpPort, script},
		"32-bit UEFI":               {pxeRequest(discover, 6, ""), dhcpPort, silence},
		"a request for a lease":     {pxeRequest(request, 0, ""), dhcpPort, silence},
		"an operating system": {pxeRequest(discover, 0, "", dhcpv4.WithoutOption(dhcpv4.OptionClassIdentifier)),
			dhcpPort, silence},
		"another server's reply": {append([]byte{2}, pxeRequest(discover, 0, "")[1:]...), dhcpPort, silence},
	} {
		got := silence
		if reply, err := testServer().answer(test.packet, test.port); err == nil {
			got = reply.BootFileName
			if reply.ClassIdentifier() != "PXEClient" || len(reply.Options.Get(dhcpv4.OptionClientMachineIdentifier)) != 17 {
				t.Errorf("%s: firmware would ignore %s", name, reply.Summary())
			}
		}
		if got != test.want {
			t.Errorf("%s: %q, want %q", name, got, test.want)
		}
	}
}

func TestHTTPBoot(t *testing.T) {
	httpClient := dhcpv4.WithOption(dhcpv4.OptClassIdentifier("HTTPClient:Arch:00016:UNDI:003001"))
	for _, path := range []string{"", "/" + strings.Repeat("long", 25)} {
		for code, file := range map[byte]string{16: "ipxe-x86_64.efi", 19: "ipxe-arm64.efi"} {
			s := testServer()
			s.URL += path
			reply, err := s.answer(pxeRequest(discover, code, "", httpClient), dhcpPort)
			if err == nil {
				reply, err = dhcpv4.FromBytes(reply.ToBytes())
			}
			if err != nil {
				t.Fatal(err)
			}
			if reply.ClassIdentifier() != "HTTPClient" ||
				reply.BootFileName+reply.BootFileNameOption() != s.URL+"/assets/ipxe/"+file {
				t.Errorf("firmware of type %d gets %s", code, reply.Summary())
			}
		}
	}
}

func TestRepliesToARelayGoToIt(t *testing.T) {
	reply, err := testServer().answer(pxeRequest(discover, 0, "", dhcpv4.WithGatewayIP(net.IPv4(192, 0, 2, 1))), dhcpPort)
	if err != nil || destination(reply, &net.UDPAddr{}, dhcpPort).String() != "192.0.2.1:67" {
		t.Errorf("%v, %v", reply, err)
	}
}

func FuzzNoPacketGetsAnAddress(f *testing.F) {
	whole := pxeRequest(discover, 0, "iPXE", dhcpv4.WithYourIP(net.IPv4(192, 0, 2, 9)), dhcpv4.WithLeaseTime(60))
	for i := range whole {
		f.Add(whole[:i])
		f.Add(bytes.Join([][]byte{whole[:i], whole[i+1:]}, []byte{0xfe}))
	}
	s := testServer()
	f.Fuzz(func(t *testing.T, packet []byte) {
		for _, port := range []int{dhcpPort, bootPort} {
			if reply, err := s.answer(packet, port); err == nil {
				sent, err := dhcpv4.FromBytes(reply.ToBytes())
				if err != nil || !sent.YourIPAddr.IsUnspecified() || sent.Options.Has(dhcpv4.OptionIPAddressLeaseTime) {
					t.Fatalf("%v, %v", sent, err)
				}
			}
		}
	})
}

func TestTFTP(t *testing.T) {
	s := testServer()
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s.conns = map[int]*net.UDPConn{tftpPort: conn}
	go s.Serve(t.Context())
	raw, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	for _, packet := range []string{
		"", "\x00", "\x00\x01", "\x00\x01no end", "\x00\x09what", "\x00\x04\x00\x01",
		"\x00\x05\x00\x00", "\x00\x06a\x00", "\x00\x01" + strings.Repeat("a", 2000),
		"\x00\x01undionly.kpxe\x00octet\x00blksize\x00-1\x00tsize\x00" + strings.Repeat("9", 600), // and then never answers
		"\x00\x01undionly.kpxe\x00octet\x00blksize\x0099999999999999999999\x00",
	} {
		if _, err := raw.WriteTo([]byte(packet), conn.LocalAddr()); err != nil {
			t.Fatal(err)
		}
	}
	client, _ := tftp.NewClient(conn.LocalAddr().String())
	client.SetTimeout(10 * time.Second)
	t.Chdir(t.TempDir())
	if err := os.WriteFile("m1.ign", []byte("keys"), 0o600); err != nil {
		t.Fatal(err)
	}
	absolute, _ := filepath.Abs("m1.ign")
	for name, want := range map[string]string{
		"undionly.kpxe": string(s.Loaders["undionly.kpxe"]), "/ipxe-arm64.efi": "arm", "ipxe-x86_64.efi\xff": "x64",
		"boot.ipxe": "#!ipxe\nchain http://192.0.2.2:8080/boot.ipxe\n",
		"m1.ign":    "", absolute: "", "../" + filepath.Base(filepath.Dir(absolute)) + "/m1.ign": "", "boot.ipxe/../m1.ign": "",
	} {
		var got strings.Builder
		transfer, err := client.Receive(name, "octet")
		if err == nil {
			_, err = transfer.WriteTo(&got)
		}
		if got.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q: %.40q, %v", name, got.String(), err)
		}
	}
	if _, err := client.Send("undionly.kpxe", "octet"); err == nil {
		t.Error("a write is accepted")
	}
}

// program returns the start of a UEFI program for a kind of processor.
func program(machine uint16) string {
	return "MZ" + strings.Repeat("\x00", 58) + "\x40\x00\x00\x00PE\x00\x00" +
		string(binary.LittleEndian.AppendUint16(nil, machine))
}

func TestSecureBootStartsWithTheShim(t *testing.T) {
	dir := t.TempDir()
	put := func(name string) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, []byte(program(0x8664)+name), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	lacksShim := func(f diag.Finding) bool { return f.Rule == "no-shim" }
	for _, name := range []string{"snponly.efi", "x86_64-sb/snponly.efi", "x86_64-sb/shimx64.efi"} {
		put(name)
	}
	if _, problems := FindLoaders(dir); !slices.ContainsFunc(problems, lacksShim) {
		t.Errorf("without Fedora's shim: %v", problems)
	}
	put("fedora/shimx64.efi")
	loaders, problems := FindLoaders(dir)
	if first, err := loaders.fileFor(7); first != "ipxe-x86_64-shim.efi" || slices.ContainsFunc(problems, lacksShim) {
		t.Errorf("firmware starts %q: %v, %v", first, err, problems)
	}
	for name, want := range map[string]string{
		"ipxe-x86_64-shim.efi": "x86_64-sb/shimx64.efi",
		"ipxe-x86_64.efi":      "x86_64-sb/snponly.efi", "fedora/shimx64.efi": "fedora/shimx64.efi",
	} {
		if string(loaders[name]) != program(0x8664)+want {
			t.Errorf("%s is %q, want %s", name, loaders[name], want)
		}
	}
}

func TestLoadersAreKnownByTheirContents(t *testing.T) {
	dir := t.TempDir()
	if _, problems := FindLoaders(dir); !problems.HasErrors() {
		t.Error("an empty folder will do")
	}
	for name, text := range map[string]string{"snponly.efi": program(0xaa64),
		"ipxe.efi": program(0x8664), "undionly.kpxe": `{"ignition": "PXE"}`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	loaders, problems := FindLoaders(dir)
	if len(loaders) != 2 || string(loaders["ipxe-arm64.efi"]) != program(0xaa64) ||
		string(loaders["ipxe-x86_64.efi"]) != program(0x8664) ||
		len(problems) != 1 || !strings.Contains(problems[0].Message, "BIOS") {
		t.Errorf("%q\n%v", loaders, problems)
	}
}
