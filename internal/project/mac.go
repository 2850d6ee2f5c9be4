package project

import "net"

// ParseMAC reads a MAC address in any spelling that cluster.yaml takes.
func ParseMAC(text string) (net.HardwareAddr, bool) { return parseMAC(text) }
