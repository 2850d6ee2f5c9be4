package diff

import (
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/redact"
)

func withFile(text string) nodestate.State {
	return nodestate.State{"/etc/a": nodestate.Item{Kind: nodestate.File,
		Name: "/etc/a", Mode: 0o644, Owner: nodestate.Root}.With(text)}
}

func TestOnlyAChangedHiddenValueIsMarked(t *testing.T) {
	cm := NewComparer(redact.New(map[string]string{"vars.dbPassword": "barley"}))
	for name, test := range map[string]struct {
		from, to string
		marks    int
	}{
		"beside another change":       {"token=sesame\nport=1\n", "token=millet\nport=2\n", 1},
		"one of two":                  {"token=sesame\npsk=sesame\n", "token=sesame\npsk=millet\n", 1},
		"two that change places":      {"token=sesame\npsk=millet\n", "token=millet\npsk=sesame\n", 2},
		"without a last newline":      {"token=sesame", "token=millet", 1},
		"the rest of its line":        {"port=1 token=sesame\n", "port=2 token=sesame\n", 0},
		"one that is new":             {"port=1\n", "port=1\ntoken=sesame\n", 0},
		"a variable":                  {"use sesame now\n", "use barley now\n", 1},
		"a variable and its line":     {"use sesame now\n", "take barley later\n", 1},
		"a variable of several lines": {"use sesame\nsesame\n", "use barley\n", 1},
	} {
		c := cm.Between(withFile(test.from), withFile(test.to), nil)[0]
		leaks := slices.ContainsFunc([]string{"sesame", "barley", "millet", "~"},
			func(s string) bool { return strings.Contains(c.Diff, s) })
		if leaks || c.Secret != (test.marks > 0) || strings.Count(c.Diff, "(hidden, changed)") != test.marks {
			t.Errorf("%s: secret is %t, with\n%s", name, c.Secret, c.Diff)
		}
	}
}

func TestACommandLineIsComparedWithItsHiddenValues(t *testing.T) {
	role := layers.Role{KernelArguments: []string{"rd.iscsi.password=sesame", "quiet", `dyndbg="file a.c +p"`}}
	software := render.SoftwareOf(layers.Spec{}, role, nil, redact.Redactor{})
	for commandLine, want := range map[string][]string{
		`rd.iscsi.password=sesame quiet dyndbg="file a.c +p"`: nil,
		`quiet dyndbg="file a.c +p" rd.iscsi.password=barley`: {"rd.iscsi.password=(hidden)"},
		`dyndbg="file a.c +p" rd.iscsi.password=sesame`:       {"quiet"},
	} {
		if got := software.MissingArguments(commandLine); !slices.Equal(got, want) {
			t.Errorf("%s lacks %q, want %q", commandLine, got, want)
		}
	}
}

func TestSpareCardsAreNotedWhereTheyLoseSomething(t *testing.T) {
	for text, want := range map[string]bool{"never-default=true\n": true,
		"ignore-auto-dns=true\n": true, "route-metric=2000\n": false} {
		keyfile := nodestate.Item{Kind: nodestate.File, Name: profiles.SpareKeyfile,
			Mode: 0o600, Owner: nodestate.Root}.With(text)
		c := NewComparer(redact.Redactor{}).Between(nodestate.State{}, nodestate.State{keyfile.Key(): keyfile}, nil)[0]
		if c.Cost != Reboot || strings.Contains(c.Note, "network.interfaces") != want {
			t.Errorf("%q takes %+v", text, c.Effect)
		}
	}
}
