package export

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/pxe"
)

// Dnsmasq returns settings that lead machines to the site's URL, and the TFTP folder that those need. dnsmasq.conf is
// for a dnsmasq that hands out addresses, and dnsmasq-http.conf adds UEFI HTTP boot to it. dnsmasq-proxy.conf is for one
// that runs beside another DHCP server, on the subnet that has the given address. dir is the folder that the tree will
// be written to.
func Dnsmasq(site *netboot.Site, loaders pxe.Loaders, subnet netip.Addr, dir string) (Tree, error) {
	if strings.ContainsAny(dir, "\",\\\n") {
		return nil, fmt.Errorf("dnsmasq cannot be given the folder %q: choose one without quotes, commas or backslashes", dir)
	}
	tree := Tree{}
	for name, program := range loaders {
		tree.add("tftp/"+name, program)
	}
	tree.add("tftp/"+pxe.ScriptFile, tftpScript(site))
	common := fmt.Sprintf("enable-tftp\ntftp-root=\"%s/tftp\"\n", dir) + ipxeTags()
	tree.add("dnsmasq.conf",
		[]byte("# Written by imgforge export, for a dnsmasq that has a dhcp-range.\n"+common+dhcpSettings(site, loaders)))
	tree.add("dnsmasq-proxy.conf",
		[]byte("# Written by imgforge export, for a dnsmasq beside another DHCP server.\nport=0\n"+
			common+proxySettings(loaders, subnet)))
	tree.add("dnsmasq-http.conf", []byte(httpSettings(site, loaders)))
	return tree, nil
}

// tftpScript returns a script that leads to the entry script of any kind of server, so that the URL need not fit
// dnsmasq's syntax. It tries MatchboxEntry first, because a Matchbox also has a boot.ipxe, which must not be used.
func tftpScript(site *netboot.Site) []byte {
	const fetch = "imgfetch --name entry "
	return []byte("#!ipxe\n" + fetch + site.URL + "/" + MatchboxEntry + " || " +
		fetch + site.URL + "/" + pxe.ScriptFile + "\nchain --autofree entry\n")
}

// ipxeTags returns settings that set the tag ipxe-linux for an iPXE that can fetch and start a kernel. dnsmasq looks for
// a feature's number anywhere in the option, so it may see a feature that a ROM lacks, but never misses one.
func ipxeTags() string {
	var b strings.Builder
	b.WriteString("# Once an iPXE runs that can boot Linux, it is sent to the script, and not to itself.\n" +
		"dhcp-userclass=set:ipxe,iPXE\n")
	match := func(tag string, features ...int) {
		for _, feature := range features {
			fmt.Fprintf(&b, "dhcp-match=set:%s,%d,%d\n", tag, pxe.FeaturesOption, feature)
		}
	}
	match("ipxe-web", pxe.FeatureHTTP, pxe.FeatureHTTPS)
	match("ipxe-kernel", pxe.FeatureBzImage, pxe.FeatureEFI)
	b.WriteString("tag-if=set:ipxe-linux,tag:ipxe,tag:ipxe-web,tag:ipxe-kernel\n")
	return b.String()
}

func httpSettings(site *netboot.Site, loaders pxe.Loaders) string {
	var b strings.Builder
	b.WriteString("# Written by imgforge export. Include it beside dnsmasq.conf for UEFI HTTP boot.\n")
	b.WriteString("# The web server must have iPXE's programs: give --ipxe to its export, or to serve.\n")
	for _, f := range pxe.Firmwares {
		if file := loaders.First(f); file != "" && f.HTTPCode != 0 {
			tag := "firmware" + fmt.Sprint(f.HTTPCode)
			fmt.Fprintf(&b, "dhcp-match=set:%s,option:client-arch,%d\n", tag, f.HTTPCode)
			fmt.Fprintf(&b, "dhcp-option-force=tag:%s,60,%s\n", tag, pxe.HTTPClass)
			fmt.Fprintf(&b, "dhcp-boot=tag:%s,\"%s/%s%s\"\n", tag, site.URL, netboot.LoaderPath, file)
		}
	}
	return b.String()
}

func dhcpSettings(site *netboot.Site, loaders pxe.Loaders) string {
	var b strings.Builder
	if loaders.HasShim() {
		b.WriteString("# The shim looks for its own name in the packet's field, and not in option 67.\ndhcp-no-override\n")
	}
	fmt.Fprintf(&b, "dhcp-boot=tag:ipxe-linux,%s\n", pxe.ScriptFile)
	for _, f := range pxe.Firmwares {
		file := loaders.First(f)
		if file == "" {
			continue
		}
		tag := "firmware" + fmt.Sprint(f.Codes[0])
		for _, code := range f.Codes {
			fmt.Fprintf(&b, "dhcp-match=set:%s,option:client-arch,%d\n", tag, code)
		}
		fmt.Fprintf(&b, "dhcp-boot=tag:!ipxe-linux,tag:%s,%s\n", tag, file)
	}
	for _, m := range site.Machines {
		if m.Reserved.IsValid() && len(m.MACs) > 0 {
			fmt.Fprintf(&b, "dhcp-host=%s,%s\n", m.MACs[0], m.Reserved)
		}
	}
	return b.String()
}

func proxySettings(loaders pxe.Loaders, subnet netip.Addr) string {
	var b strings.Builder
	fmt.Fprintf(&b, "dhcp-range=%s,proxy\n", subnet)
	for _, f := range pxe.Firmwares {
		for _, code := range f.Codes {
			if file := loaders.First(f); file != "" {
				fmt.Fprintf(&b, "pxe-service=tag:!ipxe-linux,%d,iPXE,%s\n", code, file)
			}
			fmt.Fprintf(&b, "pxe-service=tag:ipxe-linux,%d,imgforge,%s\n", code, pxe.ScriptFile)
		}
	}
	return b.String()
}

// ProxySubnet returns an address on the network that the site's machines boot on: the first IPv4 address of a node,
// or else that in the site's URL. It returns the zero address if there is none.
func ProxySubnet(site *netboot.Site) netip.Addr {
	for _, m := range site.Machines {
		if i := slices.IndexFunc(m.Addresses, netip.Addr.Is4); i >= 0 {
			return m.Addresses[i]
		}
	}
	server, _ := url.Parse(site.URL) // the URL has been checked
	if address, err := netip.ParseAddr(server.Hostname()); err == nil && address.Is4() {
		return address
	}
	return netip.Addr{}
}
