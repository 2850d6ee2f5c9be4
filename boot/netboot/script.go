package netboot

import "strings"

// BootMAC is iPXE's name for the MAC address of the card that it boots from.
// A bare ${mac} would be the first card's.
const BootMAC = "${netX/mac:hexhyp}"

// IdentityQuery is the query with which iPXE says which machine it runs on.
const IdentityQuery = "mac=" + BootMAC + "&uuid=${uuid}&serial=${serial:uristring}"

// EntryScript returns the first script that iPXE runs, which sends the machine's identity to /ipxe. Its URLs are
// relative to the script's own.
func (s *Site) EntryScript() []byte {
	return []byte("#!ipxe\n" + s.ShimCommands("") + "chain ipxe?" + IdentityQuery + "\n")
}

// Script returns the iPXE script that boots the machine, and first names any asset that is missing.
func (m *Machine) Script() []byte {
	script := "#!ipxe\n"
	for _, missing := range m.Missing {
		script += echo(missing.String())
	}
	return []byte(script + m.Boot.Commands())
}

// Commands returns the lines of an iPXE script that load the kernel and start it.
func (b Boot) Commands() string {
	commands := "kernel " + b.Kernel + " " + b.Arguments.Line() + "\n"
	for _, initrd := range b.Initrds {
		commands += "initrd --name " + initrd.Name + " " + initrd.URL + "\n"
	}
	return commands + "boot\n"
}

// LeaveScript returns a script that prints a reason, and hands over to the next boot device. It exits with a failure,
// because after a success UEFI shows its menu.
func LeaveScript(why string) []byte { return []byte("#!ipxe\n" + echo(why) + "exit 1\n") }

// echo returns a command that prints text. iPXE has no quoting, so the characters that it would interpret are left out.
func echo(text string) string {
	return "echo imgforge: " + strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune("${}&|;#\\`", r) {
			return -1
		}
		return r
	}, text) + "\n"
}
