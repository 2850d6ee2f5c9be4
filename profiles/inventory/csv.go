package inventory

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
)

// headings lists what people call each column, without case, spaces or punctuation.
var headings = map[string]string{
	"name":                 "name hostname host node nodename machine machinename server servername fqdn",
	"role":                 "role roles noderole k8srole kubernetesrole nodetype profile",
	"mac":                  "mac macaddress macaddr hwaddr hardwareaddress",
	"address":              "address ip ipaddress ipaddr ipv4 ipv4address ip4 cidr",
	"address6":             "ipv6 ipv6address ip6",
	"prefix":               "prefix prefixlength netmask mask subnetmask subnet",
	"dhcp":                 "dhcp",
	"uuid":                 "uuid systemuuid",
	"serial":               "serial serialnumber serialno sn servicetag",
	"disk":                 "disk installdisk",
	"disks.install.path":   "diskpath installdiskpath disksinstallpath",
	"disks.install.serial": "diskserial diskserialnumber installdiskserial disksinstallserial",
	"disks.install.wwn":    "wwn diskwwn installdiskwwn disksinstallwwn",
	"network.gateway":      "gateway gw defaultgateway router",
	"network.dns":          "dns dnsserver dnsservers nameserver nameservers",
	"network.interface":    "interface nic",
	"network.vlan":         "vlan vlanid",
	"network.mtu":          "mtu",
	"labels":               "labels label",
	"taints":               "taints taint",
}

var (
	notInHeading = regexp.MustCompile(`\(.*\)|[^a-z0-9]`)
	varHeading   = regexp.MustCompile(`^(?i:vars?)[.:]\s*(\S+)$`)
)

// columnOf returns the key of headings for a heading, vars.NAME, or "".
func columnOf(heading string) string {
	if match := varHeading.FindStringSubmatch(heading); match != nil && !secretName.MatchString(match[1]) {
		return "vars." + match[1]
	}
	plain := notInHeading.ReplaceAllString(strings.ToLower(heading), "")
	for column, names := range headings {
		if slices.Contains(strings.Fields(names), plain) {
			return column
		}
	}
	return ""
}

type row struct {
	cells []string
	line  int
}

// Limits on a table. Its rows that are not empty may be remarks and repeated headings, as well as machines.
const (
	// A table may have more rows than machines, because rows may also be remarks or repeated headings.
	maxRows    = 2 * profiles.MaxNodes
	maxColumns = 16384 // a spreadsheet's
)

// table is a CSV file from its heading row on.
type table struct {
	heading row
	columns []string
	known   int // how many of the columns the import knows
	rows    []row
	err     *csv.ParseError
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x1a", "") // the last is the end-of-file mark of DOS tools

// tableText decodes a table as UTF-8, or as its byte order mark says. A byte that
// is not valid becomes U+FFFD, and is an error only in a cell that is used.
func tableText(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // it replaces, and never fails
	return lineEnds.Replace(strings.ToValidUTF8(string(text), undecoded))
}

const (
	undecoded    = "\ufffd"
	encodingHint = "save the sheet as CSV (UTF-8)"
	separators   = ",;\t|"
)

// findTable tries each separator, and keeps the one that gives the best heading row.
// If there is no table, it says why.
func findTable(file, text string) (best *table, problems diag.List) {
	at := diag.Pos{File: file}
	if firstLine, _, _ := strings.Cut(text, "\n"); strings.Contains(firstLine, "\x00") {
		return nil, diag.List{diag.Errorf(at, "encoding", "this is neither UTF-8, nor UTF-16 with a byte order mark").
			WithHint(encodingHint)}
	}
	at.Line = tooWide(text)
	if at.Line != 0 {
		return nil, diag.List{diag.Errorf(at, "limit", "this row has more than %d cells", maxColumns).
			WithHint("write one machine to a line")}
	}
	for _, separator := range separators {
		if t := readTable(text, separator); t != nil && (best == nil || t.known > best.known) {
			best = t
		}
	}
	if best == nil {
		problems.Add(diag.Errorf(at, "bad-inventory", "no row has a heading for the machines' names").
			WithHint("head the columns name, role, mac, address and so on"))
	}
	return best, problems
}

// tooWide returns the number of the first line with more separators than a sheet has columns, or 0.
func tooWide(text string) (number int) {
	for line := range strings.Lines(text) {
		number++
		exceeds := func(separator rune) bool { return strings.Count(line, string(separator)) > maxColumns }
		if len(line) > maxColumns && strings.ContainsFunc(separators, exceeds) {
			return number
		}
	}
	return 0
}

func readTable(text string, separator rune) (t *table) {
	const mostTitleRows = 50
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	for count := 0; t != nil || count < mostTitleRows; count++ {
		cells, err := reader.Read()
		if err == io.EOF {
			break
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			if t == nil {
				continue
			}
			t.err = bad
			break
		}
		r := row{cells: cells}
		r.line, _ = reader.FieldPos(0)
		for i := range cells {
			cells[i] = cleanCell(cells[i])
		}
		// A title such as "Server" or "Name:,Lab" gives way to a row with more headings.
		if t == nil || t.known == 1 && count < mostTitleRows {
			if next := headedBy(r); next != nil && (t == nil || next.known > 1) {
				t = next
				continue
			}
		}
		if t == nil || strings.Join(cells, "") == "" {
			continue
		}
		t.rows = append(t.rows, r)
		if len(t.rows) > maxRows {
			break
		}
	}
	return t
}

// headedBy returns an empty table with r as its heading row, or nil if r has no heading for the machines' names.
func headedBy(r row) *table {
	t := &table{heading: r}
	for _, cell := range r.cells {
		column := columnOf(cell)
		t.columns = append(t.columns, column)
		if column != "" {
			t.known++
		}
	}
	if !slices.Contains(t.columns, "name") {
		return nil
	}
	return t
}

var invisible = strings.NewReplacer("\u200b", "", "\ufeff", "")

// cleanCell drops invisible spaces, and the marks that make a spreadsheet keep a cell as text.
func cleanCell(cell string) string {
	cell = strings.TrimSpace(invisible.Replace(cell))
	if len(cell) > 2 && strings.HasPrefix(cell, `="`) && strings.HasSuffix(cell, `"`) {
		return cell[2 : len(cell)-1]
	}
	return strings.Trim(cell, "'")
}

var (
	blankCell = regexp.MustCompile(`^(?i:|-+|–|—|n/?a|none|null|tbd|\?)$`)
	errorCell = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?]|#+)$`)
	totalCell = regexp.MustCompile(`^(?i:(grand )?total|sum|count)\b:?( |$)`)
)

func (t *table) convert(d *draft) {
	at := diag.Pos{File: d.file, Line: t.heading.line}
	if len(t.rows) > maxRows {
		at.Line = t.rows[maxRows].line
		d.notes.Add(diag.Errorf(at, "limit",
			"the table has more than %d rows, and the limit is %d nodes", maxRows, profiles.MaxNodes).
			WithHint("split the machines over several clusters"))
		return
	}
	t.checkColumns(d, at)
	if t.err != nil {
		d.errorf(diag.Pos{File: d.file, Line: t.err.StartLine},
			`put a cell with a " in quotes, and double the " inside`, "this row is not valid CSV: %v", t.err.Err)
	}
	for _, r := range t.rows {
		filled := slices.DeleteFunc(slices.Clone(r.cells), blankCell.MatchString)
		switch here := (diag.Pos{File: d.file, Line: r.line}); {
		case len(filled) == 0 || filled[0] == "```" || slices.Equal(r.cells, t.heading.cells):
		case t.hasError(r):
			d.errorf(here, "mend the formula, and save the sheet again", "a cell of this row holds a spreadsheet's error")
		case t.isRemark(r, filled):
			d.notes.Add(notImported(here, "this row is a remark or a total, not a machine"))
		case !t.checkDecoded(d, r):
		case len(r.cells) > len(t.columns) && strings.Join(r.cells[len(t.columns):], "") != "":
			d.errorf(here, "put quotes around a cell that holds the separator",
				"this row has %d cells, and the heading row %d", len(r.cells), len(t.columns))
		default:
			cells := map[string]string{}
			for i, cell := range r.cells[:min(len(r.cells), len(t.columns))] {
				if t.columns[i] != "" && !blankCell.MatchString(cell) {
					cells[t.columns[i]] = cell
				}
			}
			d.nodes = append(d.nodes, machine{d, here, cells}.node(t.columns))
		}
	}
	if len(d.nodes) == 0 && !d.notes.HasErrors() {
		d.errorf(at, "add a row for each", "the table lists no machine")
	}
}

// checkDecoded adds an error for each cell of a used column that has a byte which is not UTF-8. It reports whether the row is
// free of them.
func (t *table) checkDecoded(d *draft, r row) bool {
	ok := true
	for i, cell := range r.cells[:min(len(r.cells), len(t.columns))] {
		if t.columns[i] != "" && strings.Contains(cell, undecoded) {
			ok = false
			const format = "the cell %.80q in the column %.80q has a byte that is not UTF-8"
			d.notes.Add(diag.Errorf(diag.Pos{File: d.file, Line: r.line}, "encoding", format, cell, t.heading.cells[i]).
				WithHint(encodingHint))
		}
	}
	return ok
}

func (t *table) hasError(r row) bool {
	for i, cell := range r.cells[:min(len(r.cells), len(t.columns))] {
		if t.columns[i] != "" && errorCell.MatchString(cell) {
			return true
		}
	}
	return false
}

// isRemark reports whether a row is a comment, a total or a lone sentence. A "#1" in a column that numbers the rows does not
// start a comment.
func (t *table) isRemark(r row, filled []string) bool {
	alone := len(filled) == 1
	return strings.HasPrefix(r.cells[0], "#") && (alone || t.columns[0] != "") ||
		totalCell.MatchString(filled[0]) || alone && t.known > 1 && strings.Contains(filled[0], " ")
}

func (t *table) checkColumns(d *draft, at diag.Pos) {
	var unknown []string
	for i, column := range t.columns {
		heading := t.heading.cells[i]
		if strings.Contains(column, undecoded) {
			d.notes.Add(diag.Errorf(at, "encoding", "the heading %.80q has a byte that is not UTF-8", heading).
				WithHint(encodingHint))
		} else if first := slices.Index(t.columns, column); column != "" && first < i {
			d.errorf(at, "rename or remove one", "the columns %.80q and %.80q mean the same", t.heading.cells[first], heading)
		} else if column == "" && heading != "" {
			unknown = append(unknown, heading)
		}
	}
	if unknown != nil {
		d.notes.Add(notImported(at, "%s", listNames(unknown, "column", len(unknown))).
			WithHint("a column headed vars.NAME becomes ${{ vars.NAME }}"))
	}
	if !slices.Contains(t.columns, "role") {
		d.notes.Add(assumed(at,
			"there is no role column, so a machine is a master if its name has master, control or cp in it, and else a worker"))
	}
}
