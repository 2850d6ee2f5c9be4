package netboottest

import (
	"encoding/binary"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Trunk is the name of the server's bridge that AddTrunk makes.
const Trunk = "trunk"

const (
	macsLength = 12 // of a frame's two addresses, which a VLAN's tag follows
	tagLength  = 4
	tagType    = 0x8100
)

// AddTrunk adds the bridge Trunk, on which the lab's network is the VLAN with that ID and nothing is untagged.
// The tags are handled here, so the host's kernel needs no support for VLANs.
func (l *Lab) AddTrunk(vlan uint16) {
	l.t.Helper()
	l.Server.IP("link add name %s up type bridge", Trunk)
	plain, tagged := l.openTap("plain", Link), l.openTap("tagged", Trunk)
	tag := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, tagType), vlan)
	go forward(plain, tagged, func(frame []byte) []byte {
		return slices.Concat(frame[:macsLength], tag, frame[macsLength:])
	})
	go forward(tagged, plain, func(frame []byte) []byte {
		const withoutPriority = 0x0fff
		if binary.BigEndian.Uint16(frame[macsLength:]) != tagType ||
			binary.BigEndian.Uint16(frame[macsLength+2:])&withoutPriority != vlan {
			return nil
		}
		return slices.Delete(frame, macsLength, macsLength+tagLength)
	})
}

// openTap returns a new port of one of the server's bridges, from which each read returns one frame.
func (l *Lab) openTap(name, bridge string) *os.File {
	l.t.Helper()
	request, err := unix.NewIfreq(name)
	if err != nil {
		l.t.Fatal(err)
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	var fd int
	l.Server.Do(func() { fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) })
	if err == nil {
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		l.t.Fatalf("make the tap device %s: %v", name, err)
	}
	tap := os.NewFile(uintptr(fd), name)
	l.t.Cleanup(func() { tap.Close() })
	l.Server.IP("link set %s up master %s", name, bridge)
	return tap
}

// forward copies frames until from is closed. It drops those that change turns into nil.
func forward(from, to *os.File, change func(frame []byte) []byte) {
	buffer := make([]byte, 1<<16)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if n < macsLength+tagLength {
			continue
		}
		if frame := change(buffer[:n]); frame != nil {
			_, _ = to.Write(frame) // an Ethernet may lose a frame
		}
	}
}
