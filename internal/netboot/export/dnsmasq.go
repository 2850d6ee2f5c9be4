package export

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/imgforge/imgforge/internal/netboot"
	"github.com/imgforge/imgforge/internal/netboot/pxe"
)

// Dnsmasq returns settings that lead machines to the site's URL, and the TFTP folder
// that they need: dnsmasq.conf for a dnsmasq that hands out addresses, and
// dnsmasq-proxy.conf for one beside another DHCP server, on the subnet
// that has the given address. dir is where the tree will lie.
func Dnsmasq(site *netboot.Site, loaders pxe.Loaders, subnet netip.Addr, dir string) (Tree, error) {
	if strings.ContainsAny(dir, "\",\\\n") {
		return nil, fmt.Errorf("dnsmasq cannot be given the folder %q: choose one without quotes, commas or backslashes", dir)
	}
	tree := Tree{}
	for name, program := range loaders {
		tree.add("tftp/"+name, program)
	}
	// This works for any kind of server, and keeps the URL out of dnsmasq's syntax.
	tree.add("tftp/"+pxe.ScriptFile, []byte("#!ipxe\nchain "+site.URL+"/"+pxe.ScriptFile+"\n"))
	common := fmt.Sprintf("enable-tftp\ntftp-root=\"%s/tftp\"\n# Once iPXE runs it is sent to the script, and not to itself.\ndhcp-userclass=set:ipxe,iPXE\n", dir)
	tree.add("dnsmasq.conf", []byte("# Written by imgforge export, for a dnsmasq that has a dhcp-range.\n"+common+dhcpSettings(site, loaders)))
	tree.add("dnsmasq-proxy.conf", []byte("# Written by imgforge export, for a dnsmasq beside another DHCP server.\nport=0\n"+common+proxySettings(loaders, subnet)))
	return tree, nil
}

func dhcpSettings(site *netboot.Site, loaders pxe.Loaders) string {
	var b strings.Builder
	fmt.Fprintf(&b, "dhcp-boot=tag:ipxe,%s\n", pxe.ScriptFile)
	for _, f := range pxe.Firmwares {
		if loaders[f.File] == nil {
			continue
		}
		tag := "firmware" + fmt.Sprint(f.Codes[0])
		for _, code := range f.Codes {
			fmt.Fprintf(&b, "dhcp-match=set:%s,option:client-arch,%d\n", tag, code)
		}
		fmt.Fprintf(&b, "dhcp-boot=tag:!ipxe,tag:%s,%s\n", tag, f.File)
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
			if loaders[f.File] != nil {
				fmt.Fprintf(&b, "pxe-service=tag:!ipxe,%d,iPXE,%s\n", code, f.File)
			}
			fmt.Fprintf(&b, "pxe-service=tag:ipxe,%d,imgforge,%s\n", code, pxe.ScriptFile)
		}
	}
	return b.String()
}
