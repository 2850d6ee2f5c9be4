package boottest

import (
	"context"
	"net"

	"github.com/imgforge/imgforge/internal/tether"
	"github.com/imgforge/imgforge/qemu"
)

// startQEMU plugs a machine into the network, and starts it with the probe.
func (c *Cluster) startQEMU(ctx context.Context, m *machine) (g guest, err error) {
	config := qemu.Config{
		Arch: c.project.OS.Architecture().String(), Accelerator: c.options.Accelerator, UEFI: c.options.UEFI,
		CPUs: m.cpus, MemoryMiB: m.memoryMiB, UUID: m.node.UUID, Serial: m.node.Serial,
		Disks: m.disks, Console: m.console, Credentials: probeCredentials(m.files),
		// An 802.3ad bond uses no card whose speed it does not know.
		Args: []string{"-global", "virtio-net-pci.speed=1000", "-global", "virtio-net-pci.duplex=full"},
	}
	if c.options.Accelerator == "tcg" {
		config.Credentials[emulatedCredential] = "yes"
		config.EmulateV2 = m.foreignImages // as those built on UBI 9 or Wolfi demand
		if !m.node.Role.Master {           // a starved control plane gives up, where a worker only waits
			config.Nice = 4
		}
	}
	for i, mac := range m.macs {
		socket, err := c.network.Attach(m.name)
		if err != nil {
			return g, err
		}
		defer socket.Close()
		config.NICs = append(config.NICs, qemu.NIC{MAC: mac, Socket: socket, Boot: i == 0 && m.boot == PXE})
	}
	var ours []net.Conn
	for _, name := range []string{journalPort, agentPort} {
		conn, socket, pairErr := tether.SocketPair()
		if pairErr != nil {
			return g, pairErr
		}
		defer func() {
			socket.Close()
			if err != nil {
				conn.Close()
			}
		}()
		ours, config.Ports = append(ours, conn), append(config.Ports, qemu.Port{Name: name, Socket: socket})
	}
	vm, err := qemu.Start(ctx, config)
	if err != nil {
		return g, err
	}
	return guest{vm, ours[0], ours[1]}, nil
}
