package netboot

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/imgforge/imgforge/profiles"
)

// maxSerial is how many bytes of a client's serial number are kept.
const maxSerial = 128

// Identity is what a client says that it is. Any part may be empty.
type Identity struct {
	MAC    string `json:"mac,omitempty"`
	UUID   string `json:"uuid,omitempty"`
	Serial string `json:"serial,omitempty"`
}

// ParseIdentity reads the query of a request. It tolerates bad escapes, because Matchbox's script sends the firmware's
// text unescaped.
func ParseIdentity(query string) (Identity, error) {
	var id Identity
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		// iPXE does not escape a plus sign, so it must not be read as a space.
		if plain, err := url.PathUnescape(value); err == nil {
			value = plain
		}
		value = strings.TrimSpace(value)
		if value == "" {
			continue
		}
		switch strings.ToLower(name) {
		case "mac":
			mac, ok := parseMAC(value)
			if !ok {
				return id, errors.New("mac is not a MAC address")
			}
			id.MAC = cmp.Or(id.MAC, mac)
		case "uuid":
			// Firmware without a UUID reports zeros, ones or rubbish.
			if u, err := uuid.Parse(value); err == nil && u != uuid.Nil && u != uuid.Max {
				id.UUID = cmp.Or(id.UUID, u.String())
			}
		case "serial":
			id.Serial = cmp.Or(id.Serial, strings.Clone(strings.ToValidUTF8(value[:min(len(value), maxSerial)], "?")))
		}
	}
	if id == (Identity{}) {
		return id, errors.New("name the machine with mac, uuid or serial")
	}
	return id, nil
}

// parseMAC takes what cluster.yaml takes, and PXELINUX's form with the hardware type in front.
func parseMAC(text string) (string, bool) {
	if len(text) == len("01-52-54-00-00-00-01") {
		text = strings.TrimPrefix(text, "01-")
	}
	mac, ok := profiles.ParseMAC(strings.ReplaceAll(text, "+", " "))
	return mac.String(), ok
}

// String returns the first of the MAC address, the UUID and the serial number that is set.
func (id Identity) String() string { return cmp.Or(id.MAC, id.UUID, id.Serial) }

// Query returns the query that names the machine in URLs.
func (m *Machine) Query() string {
	switch {
	case len(m.MACs) > 0:
		return "mac=" + strings.ReplaceAll(m.MACs[0], ":", "-")
	case m.UUID != "":
		return "uuid=" + m.UUID
	case m.Serial != "":
		return "serial=" + strings.ReplaceAll(url.QueryEscape(m.Serial), "+", "%20")
	}
	return "mac=" + BootMAC
}

// Identifiable reports whether any request can name the machine.
func (m *Machine) Identifiable() bool { return len(m.keys()) > 0 }

type key struct{ kind, value string }

// Names returns every value that Identity.String can have for a request that names the machine.
func (m *Machine) Names() (names []string) {
	for _, k := range m.keys() {
		names = append(names, k.value)
	}
	return names
}

func (m *Machine) keys() (keys []key) {
	for _, mac := range m.MACs {
		keys = append(keys, key{"mac", mac})
	}
	if m.UUID != "" {
		keys = append(keys, key{"uuid", m.UUID}, key{"uuid", OtherByteOrder(m.UUID)})
	}
	if m.Serial != "" {
		keys = append(keys, key{"serial", m.Serial})
	}
	return keys
}

// OtherByteOrder returns a valid UUID as it reads under the other convention.
// SMBIOS before 2.6 left the order of the first three fields open, and programs differ.
func OtherByteOrder(text string) string {
	u := uuid.MustParse(text)
	for _, field := range [][]byte{u[:4], u[4:6], u[6:8]} {
		slices.Reverse(field)
	}
	return u.String()
}

// Find returns the listed machine that id names, or nil. If another part of id contradicts the list, as when a network
// card has moved to another machine, Find also returns an error. The error quotes none of the client's text.
func (s *Site) Find(id Identity) (*Machine, error) {
	byMAC, byUUID, bySerial := s.index[key{"mac", id.MAC}], s.index[key{"uuid", id.UUID}], s.index[key{"serial", id.Serial}]
	m := cmp.Or(byMAC, byUUID, bySerial)
	switch {
	case m == nil:
	case byUUID != m && (byUUID != nil || id.UUID != "" && m.UUID != ""):
		return m, fmt.Errorf("the UUID is not that of %s", m.Name)
	case bySerial != m && (bySerial != nil || id.Serial != "" && m.Serial != ""):
		return m, fmt.Errorf("the serial number is not that of %s", m.Name)
	}
	return m, nil
}
