package butane

import "github.com/clarketm/json"

// AppendIgnition appends the config as Ignition JSON, an entry to a line.
func (c *Config) AppendIgnition(out []byte) []byte {
	entries := c.Entries
	head := Entry{section: sections[0]}
	if len(entries) > 0 && entries[0].Kind() == KindIgnition {
		head.config, entries = entries[0].config, entries[1:]
	}
	head.config.Ignition.Version = c.spec().Ignition
	out = append(append(out, `{"ignition":`...), head.json()...)

	last := head.section
	for _, e := range entries {
		switch s := e.section; {
		case s == last:
			out = append(out, ",\n"...)
		case s.group == last.group:
			out = append(out, "],\n\""+s.key+"\":[\n"...)
		case s.key == "":
			out = append(out, last.closing()+",\n\""+s.group+"\":"...)
		default:
			out = append(out, last.closing()+",\n\""+s.group+"\":{\""+s.key+"\":[\n"...)
		}
		out, last = append(out, e.json()...), e.section
	}
	return append(out, last.closing()+"}\n"...)
}

func (s *section) closing() string {
	if s.key == "" {
		return ""
	}
	return "]}"
}

func (e *Entry) json() []byte {
	return e.asJSON.get(func() []byte {
		// This fork of encoding/json leaves empty structs out, as Ignition expects.
		data, err := json.Marshal(e.value().Interface())
		if err != nil {
			panic(err) // Ignition's types hold only strings, numbers, booleans and lists
		}
		return data
	})
}
