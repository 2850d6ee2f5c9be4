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

// plainURL matches a URL that needs no quoting in an iPXE script or a kernel argument.
var plainURL = regexp.MustCompile(`^https?://[-\w.:\[\]]+(/[-\w.~/]*)?$`)

// ParseURL checks the URL at which machines reach a server, and returns it without a trailing slash.
func ParseURL(text string) (string, error) {
	if u, err := url.Parse(text); err != nil || u.Hostname() == "" || !plainURL.MatchString(text) {
		return "", errors.New("write one such as http://192.0.2.2:8080, with no password, query or special character")
	}
	return strings.TrimRight(text, "/"), nil
}

// ownURL returns the URL of the server's listener. If that listens on every address, the URL has the address of
// the PXE interface, or else the host's only one.
func (o Options) ownURL() (string, error) {
	host := o.Host
	everyAddress := host == "" || net.ParseIP(host).IsUnspecified()
	if everyAddress && o.PXE != nil {
		host = o.PXE.Address.String()
	} else if everyAddress {
		candidates, err := hostAddresses()
		if err != nil {
			return "", err
		} else if len(candidates) != 1 {
			return "", fmt.Errorf("%w: this host has %d addresses %v", ErrNoURL, len(candidates), candidates)
		}
		host = candidates[0].String()
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(host, fmt.Sprint(o.Port))}
	if o.Server.TLS != nil {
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
