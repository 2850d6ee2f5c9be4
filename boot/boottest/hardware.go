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
	macs       []string // of its cards; the first is the one that boots from the network
	interfaces []vnet.Interface
	// files are udev's settings for what QEMU cannot do, such as naming a card. The probe puts them in /run.
	files map[string]string
}

func hardwareOf(n *profiles.Node) hardware {
	h := hardware{files: map[string]string{}}
	for i, c := range n.Connections {
		in := vnet.Interface{Guest: n.Output(), VLAN: c.VLAN, DHCP: c.DHCP,
			Addresses: c.Addresses, Gateways: slices.Clone(c.Gateways), DNS: c.DNS}
		if i == 0 {
			in.Addresses = n.Addresses // These include the addresses that DHCP reserves.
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

// addBond adds a bond's cards. The first gets the connection's MAC address, by which network boot knows the machine.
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
	if mac == "" { // It must be the same in every test, as a pool's machine is named after its MAC address.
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

// placeholderSerial marks a disk whose identity comes from a udev rule.
const placeholderSerial = "imgforge-test"

// blankDisks returns disks, still without a Path, of which the selector picks the last. Any before it are there only
// so that the kernel gives it the selector's name. If QEMU cannot make such a disk, files has a udev rule that does.
func blankDisks(selector profiles.Disk) (disks []qemu.Disk, files map[string]string) {
	path, serial, wwn := selector.Path.Value, selector.Serial.Value, selector.WWN.Value
	number, notShort := strconv.ParseUint(wwn, 0, 64)
	if match := letteredDisk.FindStringSubmatch(path); match != nil {
		bus := map[string]string{"vd": "virtio", "sd": "scsi"}[match[1]]
		return slices.Repeat([]qemu.Disk{{Bus: bus}}, int(match[2][0]-'a')+1), nil
	}
	if match := nvmeDisk.FindStringSubmatch(path); match != nil {
		return slices.Repeat([]qemu.Disk{{Bus: "nvme"}}, int(match[1][0]-'0')+1), nil
	}
	var rule string
	switch {
	case plainSerial.MatchString(serial):
		return []qemu.Disk{{Serial: serial}}, nil
	case notShort == nil && len(wwn) == len("0x")+16:
		return []qemu.Disk{{Bus: "scsi", WWN: number}}, nil
	case serial != "":
		rule = "ENV{ID_SERIAL_SHORT}=" + udevText(serial)
	case wwn != "":
		rule = "ENV{ID_WWN}=" + udevText(wwn) + ", ENV{ID_WWN_WITH_EXTENSION}=" +
			udevText(wwn) + ", SYMLINK+=" + udevText("disk/by-id/wwn-"+wwn)
	default:
		rule = "SYMLINK+=" + udevText(strings.TrimPrefix(path, "/dev/"))
	}
	rule = `ENV{DEVTYPE}=="disk", ATTR{serial}=="` + placeholderSerial + `", ` + rule + "\n"
	return []qemu.Disk{{Serial: placeholderSerial}}, map[string]string{"/run/udev/rules.d/90-imgforge-probe.rules": rule}
}

// udevText quotes a value for a rule, in which nothing is to be expanded.
func udevText(text string) string {
	return `e"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$").Replace(text) + `"`
}
