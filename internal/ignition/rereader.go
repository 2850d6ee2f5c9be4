package ignition

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"slices"

	"github.com/coreos/ignition/v2/config/v3_6/types"
)

// Rereader is Reread for many configs: it parses only those entries that it has not met,
// and configs share the rest. The zero value is ready.
type Rereader struct {
	entries map[uint64]*Entry // by the hash of their JSON
	known   map[*Entry]bool   // the entries of `like` configs that have been hashed
	buffer  []byte
}

var entrySeed = maphash.MakeSeed()

// Reread returns the config that AppendIgnition wrote. It reuses each entry of like that is unchanged, and returns like itself
// if all are.
func (r *Rereader) Reread(ignition []byte, like *Config) (*Config, error) {
	if r.encodes(like, ignition) {
		return like, nil
	}
	if r.entries == nil {
		r.entries, r.known = map[uint64]*Entry{}, map[*Entry]bool{}
	}
	for _, e := range like.Entries {
		if e.section.key != "" && !r.known[e] {
			r.known[e] = true
			r.entries[maphash.Bytes(entrySeed, marshal(e.value().Interface()))] = e
		}
	}
	if config := r.byEntries(ignition); config != nil && r.encodes(config, ignition) {
		return config, nil
	}
	return Reread(ignition) // the file is damaged, or another program has formatted it
}

func (r *Rereader) encodes(c *Config, ignition []byte) bool {
	r.buffer = c.AppendIgnition(r.buffer[:0])
	return bytes.Equal(r.buffer, ignition)
}

// byEntries reads a config's lists an entry at a time. It returns nil if any part cannot be read.
func (r *Rereader) byEntries(ignition []byte) *Config {
	type lists map[string][]json.RawMessage
	var parts struct {
		Ignition                 types.Ignition
		KernelArguments          types.KernelArguments
		Passwd, Storage, Systemd lists
	}
	if json.Unmarshal(ignition, &parts) != nil {
		return nil
	}
	config, err := Reread(marshal(types.Config{Ignition: parts.Ignition, KernelArguments: parts.KernelArguments}))
	if err != nil {
		return nil
	}
	groups := map[string]lists{"passwd": parts.Passwd, "storage": parts.Storage, "systemd": parts.Systemd}
	for _, s := range sections {
		for _, text := range groups[s.group][s.key] {
			e := r.entry(s, text)
			if e == nil {
				return nil
			}
			config.Entries = append(config.Entries, e)
		}
	}
	return config
}

func (r *Rereader) entry(s *section, text []byte) *Entry {
	hash := maphash.Bytes(entrySeed, text)
	if e := r.entries[hash]; e != nil && e.section == s {
		return e
	}
	start := `{"ignition":{"version":"3.6.0"},"` + s.group + `":{"` + s.key + `":[`
	config, err := Reread(slices.Concat([]byte(start), text, []byte("]}}")))
	if err != nil || len(config.Entries) != 1 {
		return nil
	}
	r.entries[hash] = config.Entries[0]
	return config.Entries[0]
}
