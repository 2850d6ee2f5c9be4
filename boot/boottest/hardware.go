package boottest

import (
	"crypto/sha256"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/qemu/vnet"
)

// hardware makes a virtual machine look like the one that a node describes.
type hardware struct {
	macs       []string // of its cards; the first boots
	interfaces []vnet.Interface
	disks      []qemu.Disk
	// files have udev make up for what QEMU cannot, such as a card's name. The probe puts them in /run.
	files map[string]string
}

func hardwareOf(n *profiles.Node) hardware {
	h := hardware{files: map[string]string{}}
	for i, c := range n.Connections {
		in := vnet.Interface{Guest: n.Output(), VLAN: c.VLAN, DHCP: c.DHCP,
			Addresses: c.Addresses, Gateways: slices.Clone(c.Gateways), DNS: c.DNS}
		if i == 0 {
			in.Addresses = n.Addresses // with those that DHCP reserves
		}
		for _, route := range c.Routes {
			if route.Via.IsValid() {
				in.Gateways = append(in.Gateways, route.Via)
			}
		}
		switch {
		case c.OnMain:
			in.MACs = h.interfaces[0].MACs
		case c.Bond != nil:
			in.MACs = h.addBond(n, c)
		default:
			in.MACs = []string{h.addCard(n, c.Device)}
		}
		h.interfaces = append(h.interfaces, in)
	}
	return h
}

// addBond gives the connection's own MAC address, by which network boot knows the machine, to a member.
func (h *hardware) addBond(n *profiles.Node, c profiles.Connection) (macs []string) {
	members := slices.Clone(c.Bond.Members)
	if own := c.Device.MAC; own != "" {
		i := slices.IndexFunc(members, func(d profiles.Device) bool { return d.MAC == own })
		if i < 0 {
			i = slices.IndexFunc(members, func(d profiles.Device) bool { return d.MAC == "" })
		}
		if i >= 0 {
			members[i].MAC = own
			members[0], members[i] = members[i], members[0]
		}
	}
	for _, member := range members {
		macs = append(macs, h.addCard(n, member))
	}
	return macs
}

func (h *hardware) addCard(n *profiles.Node, d profiles.Device) (mac string) {
	mac = d.MAC
	if mac == "" { // the same in every test, as a pool's machine is named after it
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", n.Output(), len(h.macs)))
		mac = net.HardwareAddr(append([]byte{0x52, 0x54}, sum[:4]...)).String()
	}
	if d.Name != "" {
		h.files[fmt.Sprintf("/run/systemd/network/00-imgforge-probe-%d.link", len(h.macs))] =
			fmt.Sprintf("[Match]\nPermanentMACAddress=%s\nDriver=virtio_net\n\n[Link]\nName=%s\n", mac, d.Name)
	}
	h.macs = append(h.macs, mac)
	return mac
}

var (
	letteredDisk = regexp.MustCompile(`^/dev/(vd|sd)([a-h])$`)
	nvmeDisk     = regexp.MustCompile(`^/dev/nvme([0-7])n1$`)
	// QEMU's virtio disks have room for 20 characters, and udev changes some.
	plainSerial = regexp.MustCompile(`^[-\w.]{1,20}$`)
)

// standInSerial marks a disk whose identity comes from a udev rule.
const standInSerial = "imgforge-test"

// addBlankDisk adds the disk that d picks, last, after as many as make the kernel give it its name. None has a Path yet.
func (h *hardware) addBlankDisk(d profiles.Disk) {
	path, serial, wwn := d.Path.Value, d.Serial.Value, d.WWN.Value
	number, notShort := strconv.ParseUint(wwn, 0, 64)
	inOrder := func(bus string, index byte) {
		h.disks = append(h.disks, slices.Repeat([]qemu.Disk{{Bus: bus}}, int(index)+1)...)
	}
	if match := letteredDisk.FindStringSubmatch(path); match != nil {
		inOrder(map[string]string{"vd": "virtio", "sd": "scsi"}[match[1]], match[2][0]-'a')
		return
	}
	if match := nvmeDisk.FindStringSubmatch(path); match != nil {
		inOrder("nvme", match[1][0]-'0')
		return
	}
	var rule string
	switch {
	case plainSerial.MatchString(serial):
		h.disks = append(h.disks, qemu.Disk{Serial: serial})
		return
	case notShort == nil && len(wwn) == len("0x")+16:
		h.disks = append(h.disks, qemu.Disk{Bus: "scsi", WWN: number})
		return
	case serial != "":
		rule = "ENV{ID_SERIAL_SHORT}=" + udevText(serial)
	case wwn != "":
		rule = "ENV{ID_WWN}=" + udevText(wwn) + ", ENV{ID_WWN_WITH_EXTENSION}=" +
			udevText(wwn) + ", SYMLINK+=" + udevText("disk/by-id/wwn-"+wwn)
	default:
		rule = "SYMLINK+=" + udevText(strings.TrimPrefix(path, "/dev/"))
	}
	h.disks = append(h.disks, qemu.Disk{Serial: standInSerial})
	h.files["/run/udev/rules.d/90-imgforge-probe.rules"] = `ENV{DEVTYPE}=="disk", ATTR{serial}=="` +
		standInSerial + `", ` + rule + "\n"
}

// udevText quotes a value for a rule, in which nothing is to be expanded.
func udevText(text string) string {
	return `e"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$").Replace(text) + `"`
}
