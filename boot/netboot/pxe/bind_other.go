//go:build !linux

package pxe

import (
	"errors"
	"net"
)

func bindToInterface(int, *net.Interface) error {
	return errors.New("ProxyDHCP and TFTP need Linux; elsewhere, use `imgforge export --to dnsmasq`")
}
