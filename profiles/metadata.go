package profiles

import (
	"net/netip"
	"slices"
)

// metadataAddresses are where clouds give a machine its user data.
var metadataAddresses = []string{
	"169.254.169.254",    // most clouds
	"169.254.42.42",      // Scaleway
	"100.100.100.200",    // Alibaba Cloud
	"168.63.129.16",      // Azure's WireServer
	"fd00:ec2::254",      // AWS
	"fd20:ce::254",       // Google Cloud
	"fd00:c1::a9fe:a9fe", // Oracle Cloud
	"fd00:a9fe:a9fe::1",  // Akamai
	"fd00:42::42",        // Scaleway
	"fe80::a9fe:a9fe",    // OpenStack
}

// metadataServices returns the addresses that pods may not reach, in order.
func (l *loader) metadataServices(f MetadataFile) (closed []netip.Addr) {
	for _, t := range split(f.Addresses) {
		if addr, ok := l.addr(t); ok {
			closed = append(closed, addr)
		}
	}
	if f.AllowPods.Value {
		if closed != nil {
			l.warnf(f.Addresses[0].Pos, "no-effect", "remove them, or remove allowPods",
				"the metadata service's addresses do nothing while pods may reach it")
		}
		return nil
	}
	for _, text := range metadataAddresses {
		closed = append(closed, netip.MustParseAddr(text))
	}
	slices.SortFunc(closed, netip.Addr.Compare)
	return slices.Compact(closed)
}
