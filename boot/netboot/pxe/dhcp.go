package pxe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/imgforge/imgforge/boot/netboot"
)

// A PXE client first broadcasts to dhcpPort, and may then ask this server again at bootPort.
const (
	dhcpPort = 67
	bootPort = 4011
)

// A request's vendor class starts with one of these, and the reply must have the same.
const (
	pxeClass = "PXEClient"
	// HTTPClass is that of UEFI HTTP boot.
	HTTPClass = "HTTPClient"
)

// fileFieldSize is the size of a packet's field for the boot file, including the zero at its end.
const fileFieldSize = 128

// bootAtOnce is option 43 with PXE_DISCOVERY_CONTROL set to fetch the named file, with no menu.
var bootAtOnce = []byte{6, 1, 8, 255}

// errNotPXE marks a packet that is for the real DHCP server, or for nobody.
var errNotPXE = errors.New("not a PXE request")

// answer returns the reply to a packet that came to one of the two ports. It never offers an address.
func (s *Server) answer(packet []byte, port int) (*dhcpv4.DHCPv4, error) {
	request, err := dhcpv4.FromBytes(packet)
	if err != nil || !asksForBootFile(request, port) {
		return nil, errNotPXE
	}
	firmware := uint16(biosCode) // old BIOSes leave it out
	if option := request.Options.Get(dhcpv4.OptionClientSystemArchitectureType); len(option) >= 2 {
		firmware = binary.BigEndian.Uint16(option)
	}
	reply := s.replyTo(request, port)
	file, err := s.Loaders.fileFor(firmware)
	switch {
	case isIPXE(request) && (canBootLinux(request) || err != nil):
		// A client that already runs iPXE is sent to the script. Sending it to iPXE again would loop for ever.
		reply.BootFileName = s.scriptURL()
	case err != nil:
		return reply, err
	case vendorClass(request) == HTTPClass:
		setBootURL(reply, s.URL+"/"+netboot.LoaderPath+file)
	case isIPXE(request):
		reply.BootFileName = file
	case firmware == biosCode:
		reply.BootFileName = file
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, bootAtOnce))
	case port == bootPort:
		// UEFI firmwares disagree about an offer that has a file or option 43. Given neither, they all ask again at bootPort.
		reply.BootFileName = file
	}
	return reply, nil
}

// setBootURL uses option 67 for a URL that does not fit the packet's field.
func setBootURL(reply *dhcpv4.DHCPv4, url string) {
	if len(url) < fileFieldSize {
		reply.BootFileName = url
	} else {
		reply.UpdateOption(dhcpv4.OptBootFileName(url + "\x00"))
	}
}

// vendorClass returns the kind of boot that a request is for, or "".
func vendorClass(request *dhcpv4.DHCPv4) string {
	for _, class := range []string{pxeClass, HTTPClass} {
		if strings.HasPrefix(request.ClassIdentifier(), class) {
			return class
		}
	}
	return ""
}

func asksForBootFile(request *dhcpv4.DHCPv4, port int) bool {
	wanted := []dhcpv4.MessageType{dhcpv4.MessageTypeDiscover}
	if port == bootPort {
		wanted = []dhcpv4.MessageType{dhcpv4.MessageTypeRequest, dhcpv4.MessageTypeInform}
	}
	return request.OpCode == dhcpv4.OpcodeBootRequest &&
		request.HWType == iana.HWTypeEthernet && len(request.ClientHWAddr) == 6 &&
		slices.Contains(wanted, request.MessageType()) && vendorClass(request) != ""
}

// isIPXE accepts the user class as iPXE sends it, and as RFC 3004 would have it.
func isIPXE(request *dhcpv4.DHCPv4) bool {
	class := request.Options.Get(dhcpv4.OptionUserClassInformation)
	return bytes.Equal(bytes.TrimPrefix(class, []byte{4}), []byte("iPXE"))
}

// scriptURL falls back on TFTP if the URL does not fit the packet's field.
func (s *Server) scriptURL() string {
	if url := s.URL + "/" + ScriptFile; len(url) < fileFieldSize {
		return url
	}
	return ScriptFile
}

func (s *Server) replyTo(request *dhcpv4.DHCPv4, port int) *dhcpv4.DHCPv4 {
	reply := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootReply, HWType: request.HWType, TransactionID: request.TransactionID, Flags: request.Flags,
		ClientHWAddr: request.ClientHWAddr, GatewayIPAddr: request.GatewayIPAddr, ServerIPAddr: s.Address.AsSlice(),
		ClientIPAddr: net.IPv4zero, YourIPAddr: net.IPv4zero,
	}
	if port == bootPort {
		reply.ClientIPAddr = request.ClientIPAddr
		reply.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeAck))
	} else {
		reply.SetBroadcast() // the client has no address
		reply.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeOffer))
	}
	reply.UpdateOption(dhcpv4.OptServerIdentifier(s.Address.AsSlice()))
	reply.UpdateOption(dhcpv4.OptClassIdentifier(vendorClass(request)))
	for _, echoed := range []dhcpv4.OptionCode{dhcpv4.OptionClientMachineIdentifier, dhcpv4.OptionRelayAgentInformation} {
		if value := request.Options.Get(echoed); len(value) > 0 && len(value) < 256 {
			reply.UpdateOption(dhcpv4.OptGeneric(echoed, value))
		}
	}
	return reply
}

// destination returns where a reply goes.
func destination(reply *dhcpv4.DHCPv4, from *net.UDPAddr, port int) *net.UDPAddr {
	switch {
	case port == bootPort && !from.IP.IsUnspecified():
		return from
	case !reply.GatewayIPAddr.IsUnspecified():
		return &net.UDPAddr{IP: reply.GatewayIPAddr, Port: dhcpPort}
	}
	return &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort}
}

func (s *Server) serveDHCP(conn *net.UDPConn, port int) error {
	packet := make([]byte, 4096)
	for {
		n, from, err := conn.ReadFromUDP(packet)
		if err != nil {
			return err
		}
		reply, err := s.answer(packet[:n], port)
		if errors.Is(err, errNotPXE) {
			continue
		}
		if err == nil {
			_, err = conn.WriteToUDP(reply.ToBytes(), destination(reply, from, port))
		}
		if err != nil {
			s.Log.Warn("cannot answer a PXE client", "mac", reply.ClientHWAddr.String(), "error", err)
			continue
		}
		s.Answers.Inc()
		s.Log.Info("proxydhcp", "mac", reply.ClientHWAddr.String(), "port", port, "file", reply.BootFileName)
	}
}
