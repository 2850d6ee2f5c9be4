package netboot

import (
	"strings"
)

// BootMAC is iPXE's name for the MAC address of the card that it boots from.
// A bare ${mac} would be the first card's.
const BootMAC = "${netX/mac:hexhyp}"

// IdentityQuery is the query with which iPXE says which machine it runs on.
const IdentityQuery = "mac=" + BootMAC + "&uuid=${uuid}&serial=${serial:uristring}"

// EntryScript sends iPXE on to /ipxe with its identity. Its URLs are relative to its own.
func (s *Site) EntryScript() []byte {
	return []byte("#!ipxe\n" + s.ShimCommands("") + "chain ipxe?" + IdentityQuery + "\n")
}

// Script returns the iPXE script that boots the machine.
func (m *Machine) Script() []byte {
	var b strings.Builder
	b.WriteString("#!ipxe\n")
	for _, missing := range m.Missing {
		b.WriteString(echo(missing.String()))
	}
	b.WriteString("kernel " + m.Boot.Kernel + " " + m.Boot.Arguments.Line() + "\n")
	for _, initrd := range m.Boot.Initrds {
		b.WriteString("initrd --name " + initrd.Name + " " + initrd.URL + "\n")
	}
	b.WriteString("boot\n")
	return []byte(b.String())
}

// LeaveScript returns a script that prints why, and hands over to the next boot
// device. It reports a failure, because after a success UEFI shows its menu.
func LeaveScript(why string) []byte { return []byte("#!ipxe\n" + echo(why) + "exit 1\n") }

// echo returns a command that prints text. iPXE has no quoting, so whatever it
// would act on is left out.
func echo(text string) string {
	return "echo imgforge: " + strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune("${}&|;#\\`", r) {
			return -1
		}
		return r
	}, text) + "\n"
}
