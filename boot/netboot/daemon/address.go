package daemon

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// plainURL is what can stand in an iPXE script and among kernel arguments as it is.
var plainURL = regexp.MustCompile(`^https?://[-\w.:\[\]]+(/[-\w.~/]*)?$`)

// ParseURL checks the URL at which machines reach a server, and returns it without a trailing slash.
func ParseURL(text string) (string, error) {
	if u, err := url.Parse(text); err != nil || u.Hostname() == "" || !plainURL.MatchString(text) {
		return "", errors.New("write one such as http://192.0.2.2:8080, with no password, query or special character")
	}
	return strings.TrimRight(text, "/"), nil
}

// ownURL returns the URL of a listener on host and port. For one on every
// address, that is the host's address if it has only one.
func ownURL(host string, port int, secure bool) (string, error) {
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		candidates, err := hostAddresses()
		if err != nil {
			return "", err
		} else if len(candidates) != 1 {
			return "", fmt.Errorf("%w: this host has %d addresses %v", ErrNoURL, len(candidates), candidates)
		}
		host = candidates[0].String()
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(host, fmt.Sprint(port))}
	if secure {
		u.Scheme = "https"
	}
	return u.String(), nil
}

// ErrNoURL means that the user must say how machines reach the server.
var ErrNoURL = errors.New("say with --url at which address machines reach this server")

// hostAddresses returns the host's IPv4 addresses that others can reach, or else loopback.
func hostAddresses() (found []netip.Addr, err error) {
	addresses, err := net.InterfaceAddrs()
	for _, a := range addresses {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
			found = append(found, prefix.Addr())
		}
	}
	if found == nil {
		found = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return found, err
}
