package secrets

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
)

// A node's keys belong to the machine that they were made for. Two headers of its
// host key's block say which that is, and whether the node has left the project.
const (
	machineHeader = "Machine"
	removedHeader = "Removed"
)

// forGood is the removedHeader of a node that has been taken out of its cluster. Its keys are never used again.
const forGood = "for good"

// retiredMark joins a node's name and a fingerprint in the name of a file of former keys.
// It sorts before the dot, so Commit has that file in place before it replaces NAME.pem.
const retiredMark = "+"

// Machine is what the project says of the machine behind a node's name. Any part may be unknown.
type Machine struct {
	MAC       string   `json:"mac,omitempty"`
	UUID      string   `json:"uuid,omitempty"`
	Serial    string   `json:"serial,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
}

func (m Machine) header() string {
	text, _ := json.Marshal(m) // strings always encode
	return string(text)
}

// otherHardware compares the MAC addresses, UUIDs and serial numbers. The answer is known if both machines have one of these,
// and they differ if none of those agrees.
func (m Machine) otherHardware(other Machine) (differs, known bool) {
	for _, pair := range [][2]string{{m.MAC, other.MAC}, {m.UUID, other.UUID}, {m.Serial, other.Serial}} {
		if pair[0] != "" && pair[0] == pair[1] {
			return false, true
		}
		known = known || pair[0] != "" && pair[1] != ""
	}
	return known, known
}

// differsFrom reports whether these are two machines. It compares the hardware, or the addresses if the hardware is not known.
func (m Machine) differsFrom(other Machine) bool {
	if differs, known := m.otherHardware(other); known {
		return differs
	}
	shared := slices.ContainsFunc(m.Addresses, func(address string) bool { return slices.Contains(other.Addresses, address) })
	return len(m.Addresses) > 0 && len(other.Addresses) > 0 && !shared
}

// hostHeaders returns nil if the holder has no host key.
func (h *holder) hostHeaders() map[string]string {
	if blocks := h.named(hostKeyName); len(blocks) == 1 {
		return blocks[0].Headers
	}
	return nil
}

// Assign says which machine a node is now. Call it before Node.
//
// A node that was removed and returns as another machine gets new keys. The former
// ones are kept, and are the node's again as soon as it is that machine again.
func (s *Store) Assign(name string, now Machine) error {
	h, err := s.holder(nodesDir, name)
	if err != nil {
		return err
	}
	h.machine = now.header()
	headers := h.hostHeaders()
	if headers[removedHeader] == forGood {
		return s.ReplaceKeys(name, now)
	}
	removed, recorded := headers[removedHeader] != "", headers[machineHeader]
	if !removed && (recorded == "" || recorded == h.machine) {
		return nil
	}
	var before Machine
	_ = json.Unmarshal([]byte(recorded), &before) // what cannot be read is unknown
	delete(headers, removedHeader)
	former, err := s.retiredFor(name, h.machine)
	if err != nil {
		return err
	}
	otherHardware, _ := before.otherHardware(now)
	const ifNew = "if it is a new machine, run `imgforge render --node %[1]s --new-keys`"
	switch {
	case former != nil && before.differsFrom(now):
		s.noticef("%s is the machine that it was before, and has that one's keys again; the others are kept in %s",
			name, h.retire())
		h.blocks = former.blocks
		h.save()
		return nil
	case removed && before.differsFrom(now):
		s.noticef("%s was removed and is now another machine, so it has new keys; if it is the same after all, copy %s over %s",
			name, h.retire(), s.path(h.file))
		return nil
	case removed:
		s.noticef("%s is back in the project, with the keys that it had; "+ifNew, name)
	case otherHardware:
		s.noticef("%s is on other hardware, and keeps its keys; "+ifNew, name)
	}
	if !s.ReadOnly() {
		h.save()
	}
	return nil
}

// ReplaceKeys is Assign for a machine that is known to be new: it gets new keys, its host key too.
// The former ones are kept.
func (s *Store) ReplaceKeys(name string, now Machine) error {
	h, err := s.holder(nodesDir, name)
	if err != nil {
		return err
	}
	h.machine = now.header()
	if headers := h.hostHeaders(); headers != nil {
		delete(headers, machineHeader) // or Assign could bring them back
		delete(headers, removedHeader)
		s.noticef("%s has new keys; the former ones are kept in %s", name, h.retire())
	}
	_, err = h.hostKey()
	return err
}

// retire moves a node's keys to a file of their own, and returns its path.
func (h *holder) retire() string {
	fingerprint := sha256.Sum256(h.named(hostKeyName)[0].Bytes)
	base := fmt.Sprintf("%s%s%x", h.name, retiredMark, fingerprint[:4])
	file := holderFile(nodesDir, base)
	h.store.queue(file, encodeAll(h.blocks))
	if h.store.retired != nil {
		h.store.retired[h.name] = append(h.store.retired[h.name], base)
	}
	delete(h.store.holders, file)
	h.blocks = nil
	return h.store.path(file)
}

// nodeFiles returns the names of the nodes' files, those of former keys too, without folder and suffix.
func (s *Store) nodeFiles() ([]string, error) { return s.namesIn(nodesDir, ".pem") }

// NodesServing returns the nodes, listed or not, that have an API server's certificate for a host.
func (s *Store) NodesServing(host string) (names []string, err error) {
	files, err := s.nodeFiles()
	for _, name := range files {
		h, damaged := s.holder(nodesDir, name)
		if damaged != nil || strings.Contains(name, retiredMark) { // damage is reported where the keys are needed
			continue
		}
		if slices.ContainsFunc(h.named("apiserver"), func(block *pem.Block) bool {
			certificate, err := x509.ParseCertificate(block.Bytes)
			return err == nil && certificate.VerifyHostname(host) == nil
		}) {
			names = append(names, name)
		}
	}
	return names, err
}

// findRetired returns the first of a node's former sets of keys that matches, or nil. It skips damaged ones.
func (s *Store) findRetired(name string, matches func(*holder) bool) (*holder, error) {
	if s.retired == nil {
		files, err := s.nodeFiles()
		if err != nil {
			return nil, err
		}
		s.retired = map[string][]string{}
		for _, file := range files {
			if node, _, retired := strings.Cut(file, retiredMark); retired {
				s.retired[node] = append(s.retired[node], file)
			}
		}
	}
	for _, file := range s.retired[name] {
		h, damaged := s.holder(nodesDir, file)
		if damaged == nil && matches(h) {
			return h, nil
		}
	}
	return nil, nil
}

func (s *Store) retiredFor(name, machine string) (*holder, error) {
	return s.findRetired(name, func(h *holder) bool { return h.hostHeaders()[machineHeader] == machine })
}

// MarkRemoved marks each node that has keys but is not listed as having left the project. Its keys stay. lastKnown describes a
// machine of which the store has no record.
func (s *Store) MarkRemoved(listed map[string]bool, lastKnown func(name string) Machine) error {
	if s.ReadOnly() {
		return nil
	}
	names, err := s.nodeFiles()
	for _, name := range names {
		if listed[name] || strings.Contains(name, retiredMark) {
			continue
		}
		h, damaged := s.holder(nodesDir, name)
		if damaged != nil { // that is reported if the node returns
			continue
		}
		headers := h.hostHeaders()
		if headers == nil || headers[removedHeader] != "" {
			continue
		}
		if headers[machineHeader] == "" {
			h.machine = lastKnown(name).header()
		}
		headers[removedHeader] = "yes"
		h.save()
	}
	return err
}

// Retire marks a node's keys, if it has any, so that Assign replaces them. Until then HostKey still finds them.
func (s *Store) Retire(name string) error {
	h, err := s.holder(nodesDir, name)
	if err == nil && h.hostHeaders() != nil {
		h.hostHeaders()[removedHeader] = forGood
		h.save()
	}
	return err
}

// HostKey returns the public host key of a node that has keys, and what is recorded of its machine.
func (s *Store) HostKey(name string) (string, Machine, error) {
	var machine Machine
	h, err := s.holder(nodesDir, name)
	if err != nil {
		return "", machine, err
	}
	_ = json.Unmarshal([]byte(h.hostHeaders()[machineHeader]), &machine) // what cannot be read is unknown
	key, err := h.hostKey()
	return key.Public, machine, err
}

// HasKeys reports whether the store has a file of keys for a node. It does not read it.
func (s *Store) HasKeys(name string) bool {
	file := holderFile(nodesDir, name)
	return s.pending[file] != nil || s.exists(s.path(file))
}

// HasHostKey reports whether a private host key is, or once was, that of a node in this store.
func (s *Store) HasHostKey(name, private string) bool {
	matches := func(h *holder) bool {
		return slices.ContainsFunc(h.named(hostKeyName), func(b *pem.Block) bool { return encode(b) == private })
	}
	current, err := s.holder(nodesDir, name)
	if err == nil && matches(current) {
		return true
	}
	former, _ := s.findRetired(name, matches) // what cannot be listed is not known to be there
	return former != nil
}

// RestoreHostKey gives a node that has no keys the private host key that it had.
func (s *Store) RestoreHostKey(name, private string, machine Machine) error {
	h, err := s.holder(nodesDir, name)
	if err != nil {
		return err
	}
	h.machine = machine.header()
	h.put(hostKeyName, firstBlock([]byte(private)))
	_, err = h.hostKey()
	return err
}

// NodeFile returns the path in the project of a node's keys.
func (s *Store) NodeFile(name string) string { return s.path(holderFile(nodesDir, name)) }
