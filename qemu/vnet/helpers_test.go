package vnet

import (
	"net/netip"
	"slices"
	"testing"
)

const (
	m1MAC = "52:54:00:00:00:01"
	m2MAC = "52:54:00:00:00:02"
	w1MAC = "52:54:00:00:01:01"
	w2MAC = "52:54:00:00:01:02"
)

// site has two subnets of each family, a VLAN without a gateway, and a VIP.
func site() Config {
	return Config{Shared: addresses("192.0.2.10"), Interfaces: []Interface{
		{Guest: "m1", MACs: []string{m1MAC}, Addresses: prefixes("192.0.2.11/24", "2001:db8::11/64"),
			Gateways: addresses("192.0.2.1", "2001:db8::1"), DNS: addresses("192.0.2.53", "198.51.100.53")},
		{Guest: "m2", Addresses: prefixes("192.0.2.12/24")},
		{Guest: "m2", VLAN: 20, Addresses: prefixes("172.20.0.12/24")},
		{Guest: "w1", Addresses: prefixes("10.1.0.21/16", "2001:db8:1::21/64"), Gateways: addresses("10.1.0.1", "2001:db8:1::1")},
	}}
}

func start(t testing.TB, config Config) *Network {
	t.Helper()
	n, err := Start(t.Context(), config)
	must(t, err)
	t.Cleanup(n.Close)
	return n
}

// leasesOf returns the leases that guests have taken, without those that were only offered.
func leasesOf(n *Network) (leases []Lease) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.leases {
		if !l.Time.IsZero() {
			leases = append(leases, l.Lease)
		}
	}
	return leases
}

func addresses(texts ...string) (parsed []netip.Addr) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantAttempts(t testing.TB, n *Network, want ...string) {
	t.Helper()
	var got []string
	for _, attempt := range n.Attempts() {
		got = append(got, attempt.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("attempts: %q, want %q", got, want)
	}
}
