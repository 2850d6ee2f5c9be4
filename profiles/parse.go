package profiles

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// syntax says what a kind of text may hold. Every setting that is written unquoted to a line-based file has a syntax, so that
// it cannot end its line or start another setting.
type syntax struct {
	pattern *regexp.Regexp
	longest int
	hint    string
}

const dnsLabel = `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`

var (
	hostName = syntax{regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*$`), 63,
		"use at most 63 lower-case letters, digits, hyphens and dots, with a letter or digit at each end"}
	domainName = syntax{regexp.MustCompile(`^(?i)` + dnsLabel + `(\.` + dnsLabel + `)*$`),
		253, "write a DNS name, such as example.com"}
	shortName  = syntax{regexp.MustCompile(`^` + dnsLabel + `$`), 50, "use at most 50 lower-case letters, digits and hyphens"}
	deviceName = syntax{regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.]*$`),
		15, "use at most 15 letters, digits, hyphens, dots and underscores"}
	identifier = syntax{regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`),
		128, "use letters, digits, hyphens, dots and underscores"}
	sysctlName = syntax{regexp.MustCompile(`^[a-z][-A-Za-z0-9_./*]*$`), 256, "write a name such as vm.max_map_count"}
	oneLine    = syntax{regexp.MustCompile(`^[^\pC]*$`), 4096, "write it on one line, without control characters"}
	oneWord    = syntax{regexp.MustCompile(`^[-A-Za-z0-9_.:,/*+=\[\]]+$`),
		1024, "write it without spaces, quotes or other punctuation"}
	absolutePath = syntax{regexp.MustCompile(`^/[^\pC]*$`), 4096, "write an absolute path"}
)

func (s syntax) allows(text string) bool {
	return len(text) <= s.longest && s.pattern.MatchString(text)
}

// matches reports whether t is set and has the syntax. It adds an error if t is set and does not.
func (l *loader) matches(t Text, s syntax, what string) bool {
	if t.IsSet() && !s.allows(t.Value) {
		l.errorf(t.Pos, "bad-value", s.hint, "%.80q is not a valid %s", t.Value, what)
		return false
	}
	return t.IsSet()
}

// required reports whether t is set. If not, it adds an error at the mapping that lacks the key.
func (l *loader) required(t Text, at diag.Pos, key string) bool {
	if !t.IsSet() {
		l.errorf(at, "missing-key", "add `"+key+":`", "`%s` is missing", key)
	}
	return t.IsSet()
}

// choice returns the choice that t names, in any letter case. The first is the default.
func (l *loader) choice(t Text, what string, choices []string) string {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(s), "-", "")) }
	if i := slices.IndexFunc(choices, func(c string) bool { return fold(c) == fold(t.Value) }); i >= 0 {
		return choices[i]
	}
	if t.IsSet() {
		l.errorf(t.Pos, "bad-value", diag.Suggest(t.Value, choices), "unknown %s %.80q", what, t.Value)
	}
	return choices[0]
}

// between returns i, or zero if it is unset or out of range.
func (l *loader) between(i yamlfile.At[int], least, most int, what string) int {
	if i.IsSet() && (i.Value < least || i.Value > most) {
		l.errorf(i.Pos, "bad-value", fmt.Sprintf("choose from %d to %d", least, most), "%d is not a valid %s", i.Value, what)
		return 0
	}
	return i.Value
}

// ParseMAC reads a MAC address with colons, dashes, dots, spaces or nothing between its digits.
func ParseMAC(text string) (net.HardwareAddr, bool) {
	groups := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(":-. ", r) })
	for i, group := range groups {
		if len(groups) == 6 && len(group) == 1 { // as macOS prints them
			groups[i] = "0" + group
		}
	}
	mac, err := hex.DecodeString(strings.Join(groups, ""))
	return mac, err == nil && len(mac) == 6
}

// mac returns a MAC address in lower case with colons, or "".
func (l *loader) mac(t Text) string {
	mac, ok := ParseMAC(t.Value)
	switch {
	case !t.IsSet():
	case !ok:
		l.errorf(t.Pos, "bad-value", "write six pairs of hex digits, such as 52:54:00:00:00:01",
			"%.80q is not a MAC address", t.Value)
	case mac[0]&1 != 0 || mac.String() == "00:00:00:00:00:00":
		l.errorf(t.Pos, "bad-value", "copy the address from the machine; its first pair of digits is even",
			"no interface can have the MAC address %s", mac)
	default:
		return mac.String()
	}
	return ""
}

func parseAddr(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	return addr.Unmap(), err == nil && addr.Zone() == ""
}

func (l *loader) addr(t Text) (netip.Addr, bool) {
	addr, ok := parseAddr(t.Value)
	if !ok {
		l.errorf(t.Pos, "bad-value", "write one such as 192.0.2.1, without a prefix length or leading zeros",
			"%.80q is not an IP address", t.Value)
	}
	return addr, ok
}

// prefix reads an address with its prefix length.
func (l *loader) prefix(t Text) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(t.Value))
	if addr, bare := parseAddr(t.Value); bare {
		l.errorf(t.Pos, "bad-value", "add one, as in "+netip.PrefixFrom(addr, podBits(addr)).String(),
			"%s has no prefix length", addr)
	} else if err != nil || prefix.Addr().Is4In6() {
		l.errorf(t.Pos, "bad-value", "write one such as 192.0.2.11/24 or 2001:db8::11/64, without leading zeros",
			"%.80q is not an address with a prefix length", t.Value)
		return prefix, false
	}
	return prefix, err == nil
}

// network reads a prefix that has no host bits.
func (l *loader) network(t Text) (netip.Prefix, bool) {
	prefix, ok := l.prefix(t)
	if ok && prefix != prefix.Masked() {
		l.errorf(t.Pos, "bad-value", "did you mean "+prefix.Masked().String()+"?",
			"%s is a host's address, not a network", prefix)
	}
	return prefix.Masked(), ok
}

// split splits each item at its commas, so that a list may also be written as kubeadm spells it.
func split(list []Text) (out []Text) {
	for _, t := range list {
		for part := range strings.SplitSeq(t.Value, ",") {
			out = append(out, Text{Value: strings.TrimSpace(part), Pos: t.Pos})
		}
	}
	return out
}

// host reports whether t is a DNS name or an address.
func (l *loader) host(t Text, what string) bool {
	if _, ok := parseAddr(t.Value); ok {
		return true
	}
	if strings.Trim(t.Value, "0123456789.") == "" {
		_, ok := l.addr(t)
		return ok
	}
	return l.matches(t, domainName, what)
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// Strings returns the values of a list.
func Strings(list []Text) []string {
	out := make([]string, len(list))
	for i, t := range list {
		out[i] = t.Value
	}
	return out
}

func sameFamily(a, b netip.Addr) bool { return a.Is4() == b.Is4() }

// indexOfFamily returns the index of the first prefix in the IP family of addr, or -1.
func indexOfFamily(prefixes []netip.Prefix, addr netip.Addr) int {
	return slices.IndexFunc(prefixes, func(p netip.Prefix) bool { return sameFamily(p.Addr(), addr) })
}
