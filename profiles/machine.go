package profiles

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
)

var (
	devicePath   = syntax{regexp.MustCompile(`^/dev/[^\pC\s]+$`), 1024, "write a device such as /dev/sda, or a link in /dev/disk"}
	serialNumber = syntax{regexp.MustCompile(`^[!-~]([ -~]*[!-~])?$`), 128, "copy it as the machine reports it, in ASCII"}
	// SCSI disks have 0x and 16 or 32 digits; NVMe namespaces have a kind and a dot.
	worldWideName = syntax{regexp.MustCompile(`^(0x([0-9a-f]{16}){1,2}|(eui|nvme|uuid)\.[-0-9a-f]+)$`),
		256, "copy it from `lsblk -d -o NAME,WWN`, such as 0x5000c500a1b2c3d4"}
	bareWWN = regexp.MustCompile(`^(?:wwn-)?(?:0x|naa\.)?([0-9a-f]+)$`)
)

// IsSet reports whether the user picked a disk.
func (d Disk) IsSet() bool { return d.Path.IsSet() || d.Serial.IsSet() || d.WWN.IsSet() }

// disks validates the `disks` of one level.
func (l *loader) disks(d Disks) Disks {
	if d.Live.Value && d.Install.IsSet() {
		l.errorf(d.Live.Pos, "live-or-installed", "keep one of `live` and `install`",
			"a node cannot both run live and be installed")
	}
	return Disks{l.disk(d.Install), l.disk(d.Var), d.Live}
}

// inherit returns a profile overlaid by a later level. It refuses a level that leaves unclear whether the node is installed or
// runs live: one wrong guess would erase a disk, and the other would run an installed node from memory.
func (l *loader) inherit(earlier, later Profile) Profile {
	if d := later.Disks; earlier.Disks.Install.IsSet() && d.Var.IsSet() && !d.Install.IsSet() && !d.Live.IsSet() {
		l.errorf(d.Var.pos(), "live-or-installed", "add `live: true` beside `var` to run live, or take `var` out to install",
			"`disks.var` is for a node that runs live, and %s has it installed", earlier.Disks.Install.pos())
	}
	return earlier.with(later)
}

func (d Disk) pos() diag.Pos { return cmp.Or(d.Path.Pos, d.Serial.Pos, d.WWN.Pos) }

// disk validates d, and returns it with its WWN spelt as lsblk spells it.
func (l *loader) disk(d Disk) Disk {
	given := lists.Filter([]Text{d.Path, d.Serial, d.WWN}, Text.IsSet)
	if len(given) > 1 {
		l.errorf(given[1].Pos, "bad-value", "keep one of `path`, `serial` and `wwn`", "this disk is picked in more than one way")
	}
	if d.Path.Value != "" {
		d.Path.Value = path.Clean(d.Path.Value)
	}
	d.WWN.Value = bareWWN.ReplaceAllString(strings.ToLower(strings.ReplaceAll(d.WWN.Value, ":", "")), "0x$1")
	l.matches(d.Path, devicePath, "device")
	l.matches(d.Serial, serialNumber, "serial number")
	l.matches(d.WWN, worldWideName, "WWN")
	return d
}

// identify validates and sets a node's SMBIOS serial number and UUID.
func (l *loader) identify(n *Node, f NodeFile, taken claims) {
	if l.matches(f.Serial, serialNumber, "serial number") {
		n.Serial = f.Serial.Value
		l.claim(taken, f.Serial, "serial number")
	}
	if !f.UUID.IsSet() {
		return
	}
	id, err := uuid.Parse(f.UUID.Value)
	if err != nil || id == uuid.Nil || id == uuid.Max {
		l.errorf(f.UUID.Pos, "bad-value", "copy it from /sys/class/dmi/id/product_uuid, or leave it out",
			"%.80q is not one machine's UUID", f.UUID.Value)
		return
	}
	n.UUID = id.String()
	l.claim(taken, Text{Value: n.UUID, Pos: f.UUID.Pos}, "UUID")
}
