package vnet

import (
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
)

func TestCloseDoesNotWaitForAGuestThatIsConnecting(t *testing.T) {
	for range 50 { // Not every round has a handshake that begins just as the network ends.
		n := start(t, site())
		_, err := n.Listen("203.0.113.9:80")
		must(t, err)
		m1 := plug(t, n, "m1", m1MAC)
		for port := range layers.TCPPort(40) {
			m1.send(routerMAC[:], ipHeader("192.0.2.11", "203.0.113.9", protocolTCP),
				&layers.TCP{SrcPort: 4000 + port, DstPort: 80, SYN: true})
		}
		reply[*layers.TCP](m1)
		closed := make(chan struct{})
		go func() { n.Close(); close(closed) }()
		select {
		case <-closed:
		case <-time.After(time.Minute):
			t.Fatal("Close is waiting for a handshake that the guest will never finish")
		}
	}
}
