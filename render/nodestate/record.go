package nodestate

import (
	"fmt"
	"path"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
)

// RecordPath is where a node keeps the list of what Ignition, or the last apply, put on it.
const RecordPath = "/etc/imgforge/record"

// RecordMode keeps the digests of secrets from other users.
const RecordMode = 0o600

// A record is this line, and then a line to an item.
const (
	recordHeader = "imgforge-record 1\n"
	lineFormat   = "%s %q %o %q %s %t\n" // kind, name, mode, owner, digest, payload
)

func (i Item) line() string {
	return fmt.Sprintf(lineFormat, i.Kind, i.Name, i.Mode, i.Owner, i.Digest, i.Payload)
}

// Record returns the state's record.
func (s State) Record() string {
	record := []byte(recordHeader)
	for _, key := range Keys(s) {
		record = append(record, s[key].line()...)
	}
	return string(record)
}

// ParseRecord returns the items of a record, without their texts.
func ParseRecord(record string) (State, error) {
	lines, ok := strings.CutPrefix(record, recordHeader)
	if !ok {
		return nil, fmt.Errorf("it does not start with %q", strings.TrimSpace(recordHeader))
	}
	s, number := State{}, 1
	for line := range strings.Lines(lines) {
		var i Item
		number++
		_, err := fmt.Sscanf(line, lineFormat, &i.Kind, &i.Name, &i.Mode, &i.Owner, &i.Digest, &i.Payload)
		if err != nil || i.HasPath() && !path.IsAbs(i.Name) {
			return nil, fmt.Errorf("line %d is damaged", number)
		}
		s[i.Key()] = i
	}
	return s, nil
}

// Recorder describes once the entries that nodes share. The zero value is ready.
type Recorder struct{ lines map[*ignition.Entry]string }

// Add returns config with the record of lasting, which is the same config
// without what only one way of booting needs.
func (r *Recorder) Add(config, lasting *ignition.Config) *ignition.Config {
	if r.lines == nil {
		r.lines = map[*ignition.Entry]string{}
	}
	var record strings.Builder
	record.WriteString(recordHeader)
	for _, e := range lasting.Entries {
		if e.Name == RecordPath { // a user's own file; apply says that it is no record
			return config
		}
		lines, known := r.lines[e]
		if !known {
			for _, item := range itemsOf(e) {
				lines += item.line()
			}
			r.lines[e] = lines
		}
		record.WriteString(lines)
	}
	return config.WithFile(ignition.File{Path: RecordPath, Mode: RecordMode, Text: record.String(),
		Origin: ignition.Origin{Note: "tells `imgforge apply` what this config wrote"}})
}
