package vnet

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const (
	tftpPort  = 69
	tftpBlock = 512
	// loaderName is the only file that TFTP has.
	loaderName = "ipxe.efi"
)

// The kinds of packet in RFC 1350, and RFC 2347's answer to options.
const (
	tftpRead    = 1
	tftpData    = 3
	tftpAck     = 4
	tftpError   = 5
	tftpOptions = 6
)

// SetUEFILoader gives iPXE's program to the UEFI firmware of each guest that has a boot URL.
// That is needed where QEMU's ROM holds only a driver for the card, as on Debian 13.
func (n *Network) SetUEFILoader(program []byte) {
	n.locked(func() { n.loader = program })
}

func isUEFIFirmware(request *dhcpv4.DHCPv4) bool {
	const x86_64 = "PXEClient:Arch:00007"
	return strings.HasPrefix(request.ClassIdentifier(), x86_64) && !isIPXE(request)
}

// handleTFTP keeps no state: each packet says what to send next, and a client repeats a packet that gets no answer.
func (n *Network) handleTFTP(from sender, e ends, request []byte) {
	if len(request) < 4 {
		return
	}
	var answer []byte
	switch be.Uint16(request) {
	case tftpRead:
		answer = n.openLoader(request[2:])
	case tftpAck:
		answer = n.loaderBlock(int(be.Uint16(request[2:])) + 1)
	}
	if answer != nil {
		n.sendPacket(from.station, e.datagram(answer))
	}
}

// openLoader answers a request to read. Firmware asks for the size first; other options may be ignored.
func (n *Network) openLoader(request []byte) []byte {
	switch {
	case !bytes.HasPrefix(request, []byte(loaderName+"\x00")):
		return append([]byte{0, tftpError, 0, 1}, "no such file\x00"...)
	case bytes.Contains(request, []byte("\x00tsize\x00")):
		return fmt.Appendf([]byte{0, tftpOptions}, "tsize\x00%d\x00", len(n.loader))
	}
	return n.loaderBlock(1)
}

// loaderBlock returns nil after the last block, which is the first that is not full.
func (n *Network) loaderBlock(number int) []byte {
	start := (number - 1) * tftpBlock
	if start > len(n.loader) {
		return nil
	}
	header := be.AppendUint16([]byte{0, tftpData}, uint16(number))
	return append(header, n.loader[start:min(start+tftpBlock, len(n.loader))]...)
}
