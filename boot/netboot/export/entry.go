package export

import (
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/imgforge/imgforge/boot/netboot"
)

// MatchboxEntry is where a Matchbox export has its entry script, below its URL.
const MatchboxEntry = "assets/imgforge.ipxe"

// matchboxEntry returns a replacement for Matchbox's own entry script, which sends the MAC address of the first card and
// not of the one that boots, and does not escape the serial number. The replacement sends the same labels, which the
// user's other groups may need. It also sends the serial number in hex, because iPXE up to 2.0 does not escape a plus
// sign, which Matchbox reads as a space.
func matchboxEntry(site *netboot.Site) []byte {
	const more = "&" + serialInHex +
		"=${serial:hexraw}&domain=${domain:uristring}&hostname=${hostname:uristring}&arch=${buildarch:uristring}"
	return []byte(entryStart(site) + "chain " + site.URL + "/ipxe?" + netboot.IdentityQuery + more + "\n")
}

// staticEntry returns the entry script of a static export. It fetches the first script that exists and runs only that
// one, so that a listed machine whose script declines to boot does not go on to the pool's.
func staticEntry(site *netboot.Site) []byte {
	names := []string{"mac-" + netboot.BootMAC, "uuid-${uuid}", "serial-${serial:hexraw}"}
	if site.Pool != nil {
		names = append(names, "pool")
	}
	script := entryStart(site)
	for _, name := range names {
		script += "imgfetch --name machine " + site.URL + "/ipxe/" + name + ".ipxe && goto found ||\n"
	}
	return []byte(script + "echo imgforge: " + netboot.ReasonUnknown + "\nexit 1\n:found\nchain --replace machine\n")
}

func entryStart(site *netboot.Site) string {
	return "#!ipxe\n" + uuidCheck(site) + site.ShimCommands(site.URL+"/")
}

// uuidCheck returns commands that stop a machine which has a listed node's card but another UUID,
// as `serve` does. The card has then moved, and the node's installer would erase the wrong machine's disk.
func uuidCheck(site *netboot.Site) string {
	var b strings.Builder
	for _, m := range site.Machines {
		if m.UUID == "" {
			continue
		}
		for _, mac := range m.MACs {
			fmt.Fprintf(&b, "iseq ${netX/mac} %s && set listed-uuid %s && set swapped-uuid %s && goto compare ||\n",
				mac, m.UUID, netboot.OtherByteOrder(m.UUID))
		}
	}
	if b.Len() == 0 {
		return ""
	}
	b.WriteString("goto checked\n:compare\nisset ${uuid} || goto checked\n")
	// Firmware without a UUID may report zeros or ones.
	for _, accepted := range []string{"${listed-uuid}", "${swapped-uuid}", uuid.Nil.String(), uuid.Max.String()} {
		b.WriteString("iseq ${uuid} " + accepted + " && goto checked ||\n")
	}
	b.WriteString("echo imgforge: this card is listed for the machine with the UUID ${listed-uuid}\nexit 1\n:checked\n")
	return b.String()
}
