package boottest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// entry is a record of a node's journal, as `journalctl --output=json` prints it.
type entry struct {
	Boot       field `json:"_BOOT_ID"`
	Monotonic  field `json:"__MONOTONIC_TIMESTAMP"`
	Logged     field `json:"_SOURCE_MONOTONIC_TIMESTAMP"` // for what waited in the kernel's buffer
	Scope      field `json:"_RUNTIME_SCOPE"`
	PID        field `json:"_PID"`
	Sender     field `json:"_SYSTEMD_UNIT"`
	Identifier field `json:"SYSLOG_IDENTIFIER"`
	Priority   field `json:"PRIORITY"`
	ID         field `json:"MESSAGE_ID"`
	Unit       field `json:"UNIT"` // the one that systemd speaks of
	JobResult  field `json:"JOB_RESULT"`
	Message    field `json:"MESSAGE"`
}

// The values of MESSAGE_ID that matter, from systemd's catalog.
const (
	idJobBegun   = "7d4958e842da4a758f6c1cdc7b36dcc5"
	idJobDone    = "39f53479d3a045ac8e11786248231fbf"
	idUnitFailed = "d9b373ed55a64feb8242e02dbe79a49c"
	idShutdown   = "98268866d1d54a499c4e98921d93bc40"
)

// field is the text of a journal field. journalctl prints a list of bytes for a value that is not text, and a list of
// values for a field that repeats.
type field string

func (f *field) UnmarshalJSON(data []byte) error {
	var raw []byte
	var several []field
	switch {
	case data[0] != '[':
		return json.Unmarshal(data, (*string)(f))
	case json.Unmarshal(data, &raw) == nil:
		*f = field(strings.ToValidUTF8(string(raw), "?"))
	case json.Unmarshal(data, &several) == nil:
		*f = several[0]
	}
	return nil
}

// uptime is when the entry was made, from the kernel's start.
func (e entry) uptime() time.Duration {
	microseconds, _ := strconv.ParseInt(string(cmp.Or(e.Logged, e.Monotonic)), 10, 64)
	return time.Duration(microseconds) * time.Microsecond
}

func (e entry) inInitrd() bool    { return e.Scope == "initrd" }
func (e entry) fromSystemd() bool { return e.PID == "1" }

// concerns reports whether the entry is from the unit, or about it. The journal
// cannot tell the unit of a process that has already gone, but has its name.
func (e entry) concerns(unit string) bool {
	name, _, _ := strings.Cut(unit, ".")
	return string(e.Sender) == unit || string(e.Unit) == unit || e.Sender == "" && string(e.Identifier) == name
}

// isError reports whether the entry is an error. It reads the level in klog's and logrus's lines too, as the journal
// gives all of those the priority info.
func (e entry) isError() bool {
	text := string(e.Message)
	klog := len(text) > 5 && (text[0] == 'E' || text[0] == 'F') && strings.Trim(text[1:5], "0123456789") == ""
	return klog || e.Priority != "" && e.Priority <= "3" ||
		strings.Contains(text, "level=error") || strings.Contains(text, "level=fatal")
}

func (e entry) String() string {
	name := string(e.Identifier)
	if e.PID != "" {
		name += "[" + string(e.PID) + "]"
	}
	return fmt.Sprintf("[%8.2f] %s: %s", e.uptime().Seconds(), name, e.Message)
}

// readJournal passes on each entry until r ends. It skips what does not parse,
// as the probe may be stopped in the middle of a line.
func readJournal(r io.Reader, each func(entry)) {
	lines := bufio.NewReaderSize(r, 1<<20)
	for {
		line, err := lines.ReadSlice('\n')
		var e entry
		if json.Unmarshal(line, &e) == nil && e.Monotonic != "" {
			each(e)
		}
		if err != nil && err != bufio.ErrBufferFull {
			return
		}
	}
}
