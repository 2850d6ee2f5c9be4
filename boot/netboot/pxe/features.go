package pxe

import "github.com/insomniacslk/dhcp/dhcpv4"

// iPXE lists what it was built with in DHCP option 175, as options of their own.
const (
	FeaturesOption = 175
	FeatureHTTP    = 19
	FeatureHTTPS   = 20
	FeatureBzImage = 24
	FeatureEFI     = 36
)

// canBootLinux reports whether the iPXE that sent a request can fetch a kernel and start it. Some cards'
// ROMs leave that out to save space. One whose features cannot be read is taken to have them all.
func canBootLinux(request *dhcpv4.DHCPv4) bool {
	features := dhcpv4.Options{}
	// The library wants a list to have an end mark, which iPXE leaves out here.
	list := append(append([]byte{}, request.Options.Get(dhcpv4.GenericOptionCode(FeaturesOption))...), dhcpv4.OptionEnd.Code())
	if err := features.FromBytes(list); err != nil || len(features) == 0 {
		return true
	}
	has := func(feature uint8) bool { return features.Has(dhcpv4.GenericOptionCode(feature)) }
	return (has(FeatureHTTP) || has(FeatureHTTPS)) && (has(FeatureBzImage) || has(FeatureEFI))
}
