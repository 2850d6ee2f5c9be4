package butane

import (
	"bytes"
	"hash/maphash"
	"regexp"
	"slices"
)

// Rereader is Reread for many configs: it parses only those entries that it has not met,
// and configs share the rest. The zero value is ready.
type Rereader struct {
	entries map[uint64]*Entry // by the hash of their JSON
	buffer  []byte
}

var entrySeed = maphash.MakeSeed()

// Reread returns the config that AppendIgnition wrote. It has the entries of like
// where they are the same, and is like itself if all are.
func (r *Rereader) Reread(ignition []byte, like *Config) (*Config, error) {
	if r.encodes(like, ignition) {
		return like, nil
	}
	if r.entries == nil {
		r.entries = map[uint64]*Entry{}
	}
	for _, e := range like.Entries {
		if e.section.key != "" {
			r.entries[maphash.Bytes(entrySeed, e.json())] = e
		}
	}
	if config := r.byLines(ignition); config != nil && r.encodes(config, ignition) {
		return config, nil
	}
	return Reread(ignition) // it is damaged, or another program has laid it out
}

func (r *Rereader) encodes(c *Config, ignition []byte) bool {
	r.buffer = c.AppendIgnition(r.buffer[:0])
	return bytes.Equal(r.buffer, ignition)
}

// listStart is the line before a list's entries. Its group is the list's key.
var listStart = regexp.MustCompile(`^(?:"\w+":\{)?"(\w+)":\[$`)

// byLines relies on the layout of AppendIgnition, and returns nil if a line is not as expected.
func (r *Rereader) byLines(ignition []byte) *Config {
	var head []byte // the sections that are no lists
	var list *section
	var listed []*Entry
	for len(ignition) > 0 {
		var line []byte
		line, ignition, _ = bytes.Cut(ignition, []byte("\n"))
		switch {
		case bytes.HasSuffix(line, []byte("[")):
			match := listStart.FindStringSubmatch(string(line))
			at := slices.IndexFunc(sections, func(s *section) bool { return match != nil && s.key == match[1] })
			if at < 0 {
				return nil
			}
			list = sections[at]
		case list == nil:
			head = append(head, line...)
		default:
			e := r.entry(list, withoutClosing(line, ignition))
			if e == nil {
				return nil
			}
			listed = append(listed, e)
		}
	}
	config, err := Reread(append(bytes.TrimSuffix(head, []byte(",")), '}'))
	if err != nil {
		return nil
	}
	config.Entries = append(config.Entries, listed...)
	return config
}

// withoutClosing returns an entry's line without what follows the entry. An entry
// may itself end in "]}", so only the next line tells whether its list ends.
func withoutClosing(line, next []byte) []byte {
	if len(next) > 0 && next[0] == '{' {
		return bytes.TrimSuffix(line, []byte(","))
	}
	return line[:max(bytes.LastIndexByte(line, ']'), 0)]
}

func (r *Rereader) entry(s *section, line []byte) *Entry {
	hash := maphash.Bytes(entrySeed, line)
	if e := r.entries[hash]; e != nil && e.section == s {
		return e
	}
	start := `{"ignition":{"version":"3.6.0"},"` + s.group + `":{"` + s.key + `":[`
	config, err := Reread(slices.Concat([]byte(start), line, []byte("]}}")))
	if err != nil || len(config.Entries) != 1 {
		return nil
	}
	r.entries[hash] = config.Entries[0]
	return config.Entries[0]
}
