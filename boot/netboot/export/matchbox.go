package export

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"strconv"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/internal/diag"
)

// matchboxSpec is the newest Ignition that Matchbox parses. It answers a later one with an empty config.
const matchboxSpec = "3.4.0"

// serialInHex is the label in which our entry script sends the serial number.
const serialInHex = "serialhex"

type matchboxGroup struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Profile  string            `json:"profile"`
	Selector map[string]string `json:"selector,omitempty"`
}

type matchboxProfile struct {
	ID       string       `json:"id"`
	Name     string       `json:"name"`
	Ignition string       `json:"ignition_id"`
	Boot     matchboxBoot `json:"boot"`
}

type matchboxBoot struct {
	Kernel string   `json:"kernel"`
	Initrd []string `json:"initrd"`
	Args   []string `json:"args"`
}

// Matchbox returns a data folder for Matchbox. A machine that must not boot is left
// out, so that it gets a 404 and goes on to its disk.
func Matchbox(site *netboot.Site, installed Installed) (Tree, error) {
	tree := Tree{}
	tree.addAssets(site)
	tree.add(MatchboxEntry, matchboxEntry(site))
	var problems diag.List
	for _, m := range site.All() {
		name := cmp.Or(m.Name, m.Role)
		id := site.Cluster + "-" + name
		if whyWithheld(m, installed) != "" {
			// The machine keeps its groups, or else a group for all machines would match it. They name a profile that does
			// not exist. Its ID has a suffix, because Matchbox may still have the machine's profile from an earlier export.
			tree.addGroups(site, m, id, id+"_withheld")
			continue
		}
		var config struct{ Ignition struct{ Version string } }
		if err := json.Unmarshal(m.Ignition, &config); err != nil {
			return nil, err
		} else if config.Ignition.Version > matchboxSpec {
			problems.Add(diag.Errorf(diag.Pos{}, "butane-version",
				"%s needs Ignition %s, which Matchbox would serve as an empty config", name, config.Ignition.Version).
				WithHint("use only what Butane 1.5.0 has in its fragments, or export --to static"))
		}
		profile := matchboxProfile{id, name, id + ".ign",
			matchboxBoot{Kernel: safeBoot(site, m).Boot.Kernel, Args: m.Boot.Arguments}}
		for _, initrd := range m.Boot.Initrds {
			profile.Boot.Initrd = append(profile.Boot.Initrd, "--name "+initrd.Name+" "+initrd.URL)
		}
		tree.addBoot("profiles/"+id+".json", indented(profile), m)
		tree.addSecret("ignition/"+profile.Ignition, m.Ignition)
		tree.addGroups(site, m, id, id)
	}
	return tree, problems.Err()
}

// addGroups adds one group for each identifier of the machine, because a group matches only if all its selectors do.
func (t Tree) addGroups(site *netboot.Site, m *netboot.Machine, prefix, profile string) {
	add := func(suffix string, selector map[string]string) {
		id := prefix + suffix
		t.add("groups/"+id+".json", indented(matchboxGroup{id, cmp.Or(m.Name, m.Role), profile, selector}))
	}
	if m == site.Pool {
		add("", nil)
	}
	// No node's name has an underscore, so these clash with none.
	for i, mac := range m.MACs {
		suffix := ""
		if i > 0 {
			suffix = "_mac" + strconv.Itoa(i)
		}
		add(suffix, map[string]string{"mac": mac})
	}
	if m.UUID != "" {
		add("_uuid", map[string]string{"uuid": m.UUID})
		add("_uuid1", map[string]string{"uuid": netboot.OtherByteOrder(m.UUID)})
	}
	if m.Serial != "" {
		add("_serial", map[string]string{"serial": m.Serial})
		add("_"+serialInHex, map[string]string{serialInHex: hex.EncodeToString([]byte(m.Serial))})
	}
}

func indented[T matchboxGroup | matchboxProfile](value T) []byte {
	data, _ := json.MarshalIndent(value, "", "  ") // strings always marshal
	return append(data, '\n')
}
