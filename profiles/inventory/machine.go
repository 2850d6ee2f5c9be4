package inventory

import (
	"maps"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// machine is a row of a table, with its cells by their columns.
type machine struct {
	*draft
	at    diag.Pos
	cells map[string]string
}

var (
	masterName     = regexp.MustCompile(`(?i)master|control|(^|[^a-z])cp([^a-z]|$)`)
	roundedNumber  = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	thousands      = regexp.MustCompile(`^\d+[.,]\d{3}$`)
	kernelDiskName = regexp.MustCompile(`^((s|v|xv)d[a-z]+|nvme\d+n\d+|mmcblk\d+)$`)
	wwnStart       = regexp.MustCompile(`^(0x|wwn-|naa\.|eui\.)`)
)

func (m machine) node(columns []string) *node {
	n := &node{name: m.cells["name"], at: m.at, addressAt: m.at, role: "worker"}
	if n.name == "" {
		m.errorf(m.at, "fill it in, or remove the row", "this machine has no name")
	}
	if slices.Contains(columns, "role") {
		n.role = m.role()
	} else if masterName.MatchString(n.name) {
		n.role = "master"
	}
	n.addresses = m.addresses()
	for _, column := range slices.Sorted(maps.Keys(m.cells)) {
		cell := m.cells[column]
		if column == "network.vlan" || column == "network.mtu" || column == "prefix" {
			cell = wholeNumber(cell)
		}
		if roundedNumber.MatchString(cell) {
			m.errorf(m.at, "format the column as text, and enter the value again",
				"the spreadsheet has rounded the %s to %s", column, cell)
		} else {
			m.settingsOf(n, column, cell)
		}
	}
	return n
}

// wholeNumber undoes a number format such as 010, 10.00 or 1.0E+01. It leaves
// 9.000 alone, which is nine in one country and nine thousand in the next.
func wholeNumber(cell string) string {
	number, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil || number != math.Trunc(number) || math.Abs(number) > 1e6 || thousands.MatchString(cell) {
		return cell
	}
	return strconv.Itoa(int(number))
}

func (m machine) role() string {
	cell := strings.NewReplacer("control plane", "master", "control-plane", "master", "control_plane", "master").
		Replace(strings.ToLower(m.cells["role"]))
	words := strings.FieldsFunc(cell, func(r rune) bool { return strings.ContainsRune(" ,;|+/&", r) })
	has := func(names ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(names, word) })
	}
	masters := slices.Concat(masterGroups, []string{"controlplane", "control", "cp"})
	workers := slices.Concat(workerGroups, []string{"compute"})
	master, worker := has(masters...), has(workers...)
	unknown := func(word string) bool {
		return !slices.Contains(slices.Concat(masters, workers, strings.Fields("etcd node and k8s kubernetes")), word)
	}
	switch role := strings.ReplaceAll(strings.Join(words, "-"), "_", "-"); {
	case role == "":
		m.errorf(m.at, "write master, worker or a role of your own in every row; a merged cell fills only its first",
			"this machine has no role")
	case master && slices.ContainsFunc(words, unknown): // a master gets the cluster's keys, so do not guess
		m.errorf(m.at, "write master, or a role of your own as one word",
			"the role %.80q may or may not mean a master", m.cells["role"])
	case master:
		m.schedulableMasters = m.schedulableMasters || worker
		return "master"
	case !worker && role != "node":
		builtIn := []string{"master", "worker", "controlplane"}
		if _, isTypo := diag.Nearest(role, builtIn); isTypo && !m.hasProfile(role) {
			m.errorf(m.at, diag.Suggest(role, builtIn), "unknown role %.80q", m.cells["role"])
		}
		return role
	case len(words) > 1 && !has("node"):
		m.notes.Add(assumed(m.at, "the role %.80q is worker", m.cells["role"]))
	}
	return "worker"
}

// addresses applies the prefix column to the addresses that it fits.
func (m machine) addresses() (addresses []string) {
	mask := wholeNumber(strings.TrimPrefix(m.cells["prefix"], "/"))
	bits, err := strconv.Atoi(mask)
	if network, notNetwork := netip.ParsePrefix(mask); notNetwork == nil {
		bits, err = network.Bits(), nil
	} else if dotted := net.ParseIP(mask).To4(); dotted != nil {
		if ones, size := net.IPMask(dotted).Size(); size > 0 {
			bits, err = ones, nil
		}
	}
	if mask != "" && err != nil {
		m.errorf(m.at, "write a length such as 24, or a mask such as 255.255.255.0",
			"%.80q is not a prefix length or a netmask", mask)
	}
	for _, text := range splitList(m.cells["address"] + " " + m.cells["address6"]) {
		if addr, notBare := netip.ParseAddr(text); notBare == nil && err == nil && addr.Is4() == (bits <= 32) {
			text += "/" + strconv.Itoa(bits)
		}
		if !strings.EqualFold(text, "dhcp") {
			addresses = append(addresses, text)
		}
	}
	return addresses
}

func (m machine) settingsOf(n *node, column, cell string) {
	at := func(path ...string) setting { return setting{path: path, at: m.at} }
	switch s := at(strings.Split(column, ".")...); column {
	case "name", "role", "address", "address6", "prefix":
	case "network.gateway", "network.dns", "taints":
		for _, item := range splitList(cell) {
			n.settings.add(s.withItem(item))
		}
	case "labels":
		for _, item := range splitList(cell) {
			key, value, ok := strings.Cut(item, "=")
			if !ok {
				m.errorf(m.at, "write KEY=VALUE, with commas or spaces between labels", "%.80q is not a label", item)
			}
			n.settings.add(at("labels", key).withValue(value))
		}
	case "dhcp":
		if word := strings.ToLower(cell); slices.Contains([]string{"true", "yes", "y", "x", "1"}, word) {
			n.settings.add(s.withValue("true"))
		} else if !slices.Contains([]string{"false", "no", "n", "0"}, word) {
			m.errorf(m.at, "write yes or no", "%.80q does not say whether the address is from DHCP", cell)
		}
	case "disk":
		n.settings.add(m.disk(cell))
	default:
		if name, ok := strings.CutPrefix(column, "vars."); ok {
			s = at("vars", name)
		}
		n.settings.add(s.withValue(cell))
	}
}

// disk returns the setting for an install disk. It refuses to guess what an unclear cell means, because the installer erases
// the disk.
func (m machine) disk(cell string) setting {
	by := "path"
	switch {
	case kernelDiskName.MatchString(cell):
		cell = "/dev/" + cell
	case wwnStart.MatchString(cell):
		by = "wwn"
	case !strings.HasPrefix(cell, "/"):
		m.errorf(m.at, "write a path or a WWN; head a column of serial numbers `disk serial`, and rename one of sizes",
			"%.80q does not say which disk to install to", cell)
	}
	return setting{path: []string{"disks", "install", by}, at: m.at}.withValue(cell)
}
