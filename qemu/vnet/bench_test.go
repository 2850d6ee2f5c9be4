package vnet

import (
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// BenchmarkFrame measures the handling of one full frame between two guests, without the sockets.
func BenchmarkFrame(b *testing.B) {
	m1, w1 := mac{0x52, 0x54, 5: 1}, mac{0x52, 0x54, 5: 2}
	for name, to := range map[string]mac{"switched": w1, "routed": routerMAC} {
		b.Run(name, func(b *testing.B) {
			n := start(b, site())
			from, out := &port{&link{}, "m1"}, &port{&link{}, "w1"}
			n.ports[from], n.ports[out] = true, true
			n.learn(addresses("10.1.0.21")[0], sender{station{0, w1}, "w1"})
			data := serialize(b, &layers.Ethernet{SrcMAC: m1[:], DstMAC: to[:], EthernetType: layers.EthernetTypeIPv4},
				ipHeader("192.0.2.11", "10.1.0.21", 6), &layers.TCP{ACK: true}, gopacket.Payload(make([]byte, 1460)))
			b.ReportAllocs()
			for b.Loop() {
				n.locked(func() { n.receive(from, data) })
				if len(out.queue) == 0 {
					b.Fatal("the frame was not delivered")
				}
				out.queue = out.queue[:0]
			}
		})
	}
}
