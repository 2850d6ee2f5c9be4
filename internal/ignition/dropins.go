package ignition

import (
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_6/types"
)

const unitFolder = "/etc/systemd/system/"

// WithoutReplacedDropIns returns the earlier entries without each drop-in that a later entry writes in the other way.
// A config can give a drop-in as a file or as part of its unit. Ignition merges neither with the other, and refuses
// a config that has both.
func WithoutReplacedDropIns(earlier, later []*Entry) (kept []*Entry) {
	asFile, inUnit := map[string]bool{}, map[string]bool{}
	for _, e := range later {
		if e.Kind() == KindFile && strings.HasPrefix(e.Name, unitFolder) {
			asFile[e.Name] = true
		}
		for _, unit := range e.config.Systemd.Units {
			for _, dropIn := range unit.Dropins {
				if dropIn.Contents != nil {
					inUnit[unitFolder+unit.Name+".d/"+dropIn.Name] = true
				}
			}
		}
	}
	for _, e := range earlier {
		isReplaced := func(dropIn types.Dropin) bool { return asFile[unitFolder+e.Name+".d/"+dropIn.Name] }
		if e.Kind() == KindUnit && slices.ContainsFunc(e.config.Systemd.Units[0].Dropins, isReplaced) {
			unit := e.config.Systemd.Units[0]
			unit.Dropins = slices.DeleteFunc(slices.Clone(unit.Dropins), isReplaced)
			e = &Entry{Name: e.Name, Origins: e.Origins, section: e.section}
			e.config.Systemd.Units = []types.Unit{unit}
		}
		if !inUnit[e.Name] {
			kept = append(kept, e)
		}
	}
	return kept
}
