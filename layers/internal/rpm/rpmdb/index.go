package rpmdb

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// index is a table that finds packages by the values of one tag.
type index struct {
	table  string
	tag    header.Tag
	binary bool // its keys are not text
	single bool // a package has one key
	rich   bool // a key may be a rich dependency
}

var indexes = []index{
	{table: "Name", tag: header.Name, single: true},
	{table: "Basenames", tag: header.BaseNames},
	{table: "Group", tag: header.Group, single: true},
	{table: "Requirename", tag: header.RequireName, rich: true},
	{table: "Providename", tag: header.ProvideName},
	{table: "Conflictname", tag: header.ConflictName, rich: true},
	{table: "Obsoletename", tag: header.ObsoleteName},
	{table: "Triggername", tag: header.TriggerName},
	{table: "Dirnames", tag: header.DirNames},
	{table: "Installtid", tag: header.InstallTID, binary: true, single: true},
	{table: "Sigmd5", tag: header.SigMD5, binary: true, single: true},
	{table: "Sha1header", tag: header.SHA1, single: true},
	{table: "Filetriggername", tag: header.FileTriggerName},
	{table: "Transfiletriggername", tag: header.TransFileTriggerName},
	{table: "Recommendname", tag: header.RecommendName, rich: true},
	{table: "Suggestname", tag: header.SuggestName, rich: true},
	{table: "Supplementname", tag: header.SupplementName, rich: true},
	{table: "Enhancename", tag: header.EnhanceName, rich: true},
}

func schema() string {
	var s strings.Builder
	s.WriteString("CREATE TABLE 'Packages' (hnum INTEGER PRIMARY KEY AUTOINCREMENT,blob BLOB NOT NULL);")
	for _, ix := range indexes {
		keyType := "TEXT"
		if ix.binary {
			keyType = "BLOB"
		}
		fmt.Fprintf(&s, "CREATE TABLE '%s' (key '%s' NOT NULL, hnum INTEGER NOT NULL, idx INTEGER NOT NULL, "+
			"FOREIGN KEY (hnum) REFERENCES 'Packages'(hnum));", ix.table, keyType)
		if !ix.binary {
			fmt.Fprintf(&s, "CREATE INDEX '%[1]s_key_idx' ON '%[1]s'(key ASC);", ix.table)
		}
		if !ix.single {
			fmt.Fprintf(&s, "CREATE INDEX '%[1]s_hnum_idx' ON '%[1]s'(hnum ASC);", ix.table)
		}
	}
	return s.String()
}

type key struct {
	value    string
	position int
}

// keys returns the rows that rpm would write for h.
func (ix index) keys(h *header.Header) []key {
	var keys []key
	values, requireFlags := ix.values(h), h.Ints(header.RequireFlags)
	for i, value := range values {
		position := i
		switch ix.tag {
		case header.RequireName:
			if installOnly(header.At(requireFlags, i)) {
				continue
			}
		case header.TriggerName:
			if slices.Contains(values[:i], value) {
				continue
			}
		case header.FileTriggerName:
			position = int(header.At(h.Ints(header.FileTriggerIndex), i))
		case header.TransFileTriggerName:
			position = int(header.At(h.Ints(header.TransFileTriggerIndex), i))
		}
		keys = append(keys, key{value, position})
		if ix.rich {
			for _, name := range richNames(rpm.Dep{Name: value}) {
				keys = append(keys, key{name, position})
			}
		}
	}
	return keys
}

func (ix index) values(h *header.Header) []string {
	switch {
	case ix.tag == header.Group && !h.Has(ix.tag):
		return []string{"Unknown"}
	case !h.Has(ix.tag):
		return nil
	case ix.tag == header.InstallTID: // rpm uses the node's byte order here
		return []string{string(binary.LittleEndian.AppendUint32(nil, uint32(h.Int(ix.tag))))}
	case ix.binary:
		return []string{string(h.Bytes(ix.tag))}
	case ix.single:
		return []string{h.String(ix.tag)}
	}
	return h.Strings(ix.tag)
}

// installOnly reports whether a requirement matters only while the package is being installed. rpm does not index those.
func installOnly(flags uint64) bool {
	const (
		postTrans, preTrans, pre, post, rpmlib, keyring = 1 << 5, 1 << 7, 1 << 9, 1 << 10, 1 << 24, 1 << 26
		preUn, postUn, preUnTrans, postUnTrans, meta    = 1 << 11, 1 << 12, 1 << 20, 1 << 21, 1 << 29
	)
	return flags&(postTrans|preTrans|pre|post|rpmlib|keyring) != 0 && flags&(preUn|postUn|preUnTrans|postUnTrans|meta) == 0
}

// richNames returns the names inside a rich dependency, as rpm indexes them. A name has "!"
// before it if installing that package, rather than removing it, could break the dependency.
func richNames(d rpm.Dep) []string {
	e, err := d.Expr()
	if !d.Rich() || err != nil {
		return nil
	}
	names := appendNames(nil, e, false)
	slices.Sort(names)
	return slices.Compact(names)
}

func appendNames(names []string, e rpm.Expr, negated bool) []string {
	if e.Operator == "" && !strings.HasPrefix(e.Dep.Name, "rpmlib(") {
		if negated {
			return append(names, "!"+e.Dep.Name)
		}
		return append(names, e.Dep.Name)
	}
	for i, operand := range e.Operands {
		condition := i == 1 && (e.Operator == rpm.If || e.Operator == rpm.Unless)
		names = appendNames(names, operand, negated != condition)
		if condition && len(e.Operands) == 3 {
			names = appendNames(names, operand, negated)
		}
	}
	return names
}
