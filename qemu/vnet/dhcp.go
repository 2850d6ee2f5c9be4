package vnet

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const leaseTime = 24 * time.Hour

// Lease is an address that a guest has taken from DHCP.
type Lease struct {
	Guest   string       `json:"guest"`
	MAC     string       `json:"mac"`
	VLAN    int          `json:"vlan,omitempty"`
	Address netip.Prefix `json:"address"`
	Time    time.Time    `json:"time"`
}

// lease is only an offer until its Time is set. A card keeps its address for as long as the network runs.
type lease struct {
	Lease
	card   sender
	server netip.Addr
}

// SetBootURL sets what DHCP tells iPXE to boot: on the guests named, or else
// on all that have no URL of their own.
func (n *Network) SetBootURL(url string, guests ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(guests) == 0 {
		n.bootURLs[""] = url
	}
	for _, guest := range guests {
		n.bootURLs[guest] = url
	}
}

// Address returns the first address of a guest's main interface, which is
// unknown until a guest without a fixed one has taken its lease.
func (n *Network) Address(guest string) (netip.Addr, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addressOf(guest)
}

func (n *Network) addressOf(guest string) (netip.Addr, bool) {
	var main Interface
	if i := slices.IndexFunc(n.interfaces, func(in Interface) bool { return in.Guest == guest }); i >= 0 {
		main = n.interfaces[i]
	}
	if len(main.Addresses) > 0 {
		return main.Addresses[0].Addr(), true
	}
	// The firmware may have used another card of a bond, so take the latest lease, which is the operating system's.
	for _, l := range slices.Backward(n.leases) {
		if l.Guest == guest && l.VLAN == main.VLAN && !l.Time.IsZero() &&
			(len(main.MACs) == 0 || slices.Contains(main.MACs, l.MAC)) {
			return l.Address.Addr(), true
		}
	}
	return netip.Addr{}, false
}

// leaseFor returns the card's lease, and makes one if need be. It returns nil if there is no address to give.
func (n *Network) leaseFor(card sender) *lease {
	if i := slices.IndexFunc(n.leases, func(l *lease) bool { return l.card == card }); i >= 0 {
		return n.leases[i]
	}
	l := &lease{card: card, Lease: Lease{Guest: card.guest, MAC: card.mac.String(), VLAN: int(card.vlan)}}
	own := n.interfaceOf(card).Addresses
	if i := slices.IndexFunc(own, func(p netip.Prefix) bool { return p.Addr().Is4() }); i >= 0 {
		l.Address, l.server = own[i], n.subnetOf(own[i].Addr()).router
	} else if s := n.pool(card.vlan); s != nil {
		l.Address, l.server = netip.PrefixFrom(n.free(s), s.prefix.Bits()), s.router
	}
	if !l.server.IsValid() {
		return nil
	}
	n.guests[l.Address.Addr()] = card.guest
	n.leases = append(n.leases, l)
	return l
}

func (n *Network) handleDHCP(from sender, data []byte) {
	request, err := dhcpv4.FromBytes(data)
	if err != nil || request.OpCode != dhcpv4.OpcodeBootRequest {
		return
	}
	kind := request.MessageType()
	if kind != dhcpv4.MessageTypeDiscover && kind != dhcpv4.MessageTypeRequest {
		return
	}
	l := n.leaseFor(from)
	if l == nil {
		return
	}
	if chosen := request.ServerIdentifier(); chosen != nil && !chosen.Equal(l.server.AsSlice()) {
		return // The client chose another DHCP server, which some guest runs.
	}
	options := append(n.answer(request, l), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(l.server.AsSlice())))
	reply, err := dhcpv4.NewReplyFromRequest(request, options...)
	if err != nil {
		return
	}
	to := netip.AddrFrom4([4]byte{255, 255, 255, 255})
	if reply.MessageType() == dhcpv4.MessageTypeAck && !request.ClientIPAddr.IsUnspecified() {
		to = l.Address.Addr() // a renewal
	}
	e := ends{netip.AddrPortFrom(to, dhcpv4.ClientPort), netip.AddrPortFrom(l.server, dhcpPort)}
	n.sendPacket(from.station, e.datagram(reply.ToBytes()))
	if isIPXE(request) {
		n.advertiseNothing(from.station)
	}
}

func isIPXE(request *dhcpv4.DHCPv4) bool { return slices.Contains(request.UserClass(), "iPXE") }

func (n *Network) answer(request *dhcpv4.DHCPv4, l *lease) []dhcpv4.Modifier {
	if request.MessageType() == dhcpv4.MessageTypeDiscover {
		return append(n.leaseOptions(request, l), dhcpv4.WithMessageType(dhcpv4.MessageTypeOffer))
	}
	wanted := request.RequestedIPAddress()
	if wanted == nil {
		wanted = request.ClientIPAddr
	}
	if !wanted.Equal(l.Address.Addr().AsSlice()) {
		return []dhcpv4.Modifier{dhcpv4.WithMessageType(dhcpv4.MessageTypeNak)}
	}
	if l.Time.IsZero() {
		l.Time = time.Now()
		queueCallback(&n.journal, n.config.OnLease, l.Lease)
	}
	return append(n.leaseOptions(request, l), dhcpv4.WithMessageType(dhcpv4.MessageTypeAck))
}

func (n *Network) leaseOptions(request *dhcpv4.DHCPv4, l *lease) []dhcpv4.Modifier {
	in := n.interfaceOf(l.card)
	options := []dhcpv4.Modifier{
		dhcpv4.WithYourIP(l.Address.Addr().AsSlice()),
		dhcpv4.WithNetmask(net.CIDRMask(l.Address.Bits(), 32)),
		dhcpv4.WithLeaseTime(uint32(leaseTime.Seconds())),
		dhcpv4.WithRouter(matching(in.Gateways, l.Address.Contains, l.server)[0]),
		dhcpv4.WithDNS(matching(in.DNS, netip.Addr.Is4, l.server)...),
	}
	switch url := cmp.Or(n.bootURLs[l.Guest], n.bootURLs[""]); {
	case url == "":
	case isUEFIFirmware(request) && n.loader != nil:
		options = append(options, dhcpv4.WithServerIP(l.server.AsSlice()), dhcpv4.WithOption(dhcpv4.OptBootFileName(loaderName)))
	case isIPXE(request):
		const iPXEOptions, noProxyDHCP = 175, 176 // spares iPXE's wait for a second server
		options = append(options,
			dhcpv4.WithOption(dhcpv4.OptBootFileName(url)),
			dhcpv4.WithGeneric(dhcpv4.GenericOptionCode(iPXEOptions), []byte{noProxyDHCP, 1, 1}))
	}
	return options
}

// matching returns the addresses that match, or else the fallback.
func matching(addresses []netip.Addr, match func(netip.Addr) bool, fallback netip.Addr) (ips []net.IP) {
	for _, addr := range addresses {
		if match(addr) {
			ips = append(ips, addr.AsSlice())
		}
	}
	if ips == nil {
		return []net.IP{fallback.AsSlice()}
	}
	return ips
}
