package boottest

import (
	"cmp"
	"encoding/hex"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// denial is a Denial with its latest record in the journal.
type denial struct {
	Denial
	pid    string
	record entry
}

// maxDenials bounds the kinds that are remembered of one boot.
const maxDenials = 100

var (
	// avcRecord matches a denial in the kernel's log, from the audit socket, and inside a USER_AVC record of systemd
	// or D-Bus.
	avcRecord = regexp.MustCompile(`\bavc: +denied +\{ ([^}]+) \} +for +(.*)`)
	avcField  = regexp.MustCompile(`(\w+)=("[^"]*"|[^\s']+)`)
)

// denialIn returns the denial that an entry records, if SELinux enforced it.
func denialIn(e entry) (d denial, enforced bool) {
	if e.Identifier != "audit" && e.Identifier != "kernel" {
		return d, false
	}
	match := avcRecord.FindStringSubmatch(string(e.Message))
	if match == nil {
		return d, false
	}
	fields := map[string]string{}
	for _, pair := range avcField.FindAllStringSubmatch(match[2], -1) {
		fields[pair[1]] = pair[2]
	}
	d = denial{pid: fields["pid"], record: e}
	d.Program, d.Object = auditText(fields["comm"]), auditText(cmp.Or(fields["path"], fields["name"]))
	if port := cmp.Or(fields["dest"], fields["src"]); port != "" {
		d.Object = "port " + reportLine(port)
	}
	d.Permissions, d.Class = reportLine(match[1]), reportLine(fields["tclass"])
	d.Source, d.Target = typeOf(fields["scontext"]), typeOf(fields["tcontext"])
	return d, fields["permissive"] == "0"
}

// auditText reads a name, which the kernel puts in quotes or, if it has a space or a quote, in hexadecimal.
func auditText(value string) string {
	decoded, err := hex.DecodeString(value)
	if err != nil {
		return reportLine(strings.Trim(value, `"`))
	}
	return reportLine(string(decoded))
}

// typeOf returns the type in a context, such as init_t in system_u:system_r:init_t:s0.
func typeOf(context string) string {
	parts := strings.Split(context, ":")
	return reportLine(parts[min(2, len(parts)-1)])
}

// noteDenial keeps each kind of denial once, because programs try again, and one record may arrive both from the
// kernel's log and from the audit socket.
func (h *history) noteDenial(e entry) {
	d, enforced := denialIn(e)
	if !enforced {
		return
	}
	others := slices.DeleteFunc(h.denied, func(old denial) bool { return old.Denial == d.Denial })
	h.denied = append(last(others, maxDenials-1), d)
}

func (h *history) denials() []denial {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.denied)
}

// denials returns those of the round's latest boot, for the report.
func (r *round) denials(node string) (denials []Denial) {
	s := r.latest()
	if s == nil {
		return nil
	}
	for _, d := range s.denials() {
		d.Node, d.Round = node, r.number
		denials = append(denials, d.Denial)
	}
	return denials
}

// recentDenial is how long before a failure a denial may explain it, even if the failure does not mention its process
// or file.
const recentDenial = 30 * time.Second

// denialsBehind quotes the denials that may explain a failure: those whose process or file it mentions or,
// if there are none, the recent ones. A timeout may go back to any time in the boot.
func (h *history) denialsBehind(f *Failure) []string {
	denials := h.denials()
	if len(denials) == 0 {
		return nil
	}
	told := f.Message + "\n" + strings.Join(f.Lines, "\n")
	lines := quoteDenials(denials, func(d denial) bool { return d.mentionedIn(told) })
	if lines == nil {
		now := h.latest(1, anyEntry)[0].uptime()
		lines = quoteDenials(denials,
			func(d denial) bool { return f.Cause == CauseTimeout || now-d.record.uptime() <= recentDenial })
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(f.Lines, line) })
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"SELinux denials that may explain it:"}, lines...)
}

func (d denial) mentionedIn(text string) bool {
	program := strings.Trim(d.Program, "()") // systemd's child has brackets until it runs the service's program
	if d.pid == "1" {                        // Nearly every failure mentions systemd, so that proves nothing.
		program = ""
	} else if d.pid != "" && strings.Contains(text, "["+d.pid+"]") {
		return true
	}
	names := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \n/:,\"'()[]", r) })
	return slices.ContainsFunc(names, func(name string) bool {
		return program != "" && processName(strings.TrimSuffix(name, ".service")) == program ||
			d.Object != "" && name == path.Base(d.Object)
	})
}
