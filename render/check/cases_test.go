package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/checktest"
)

// piece is one entry of a Butane config, and the list that it goes in.
type piece struct{ list, text string }

func indent(text string, spaces int) string {
	prefix := strings.Repeat(" ", spaces)
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func config(pieces ...piece) (text string) {
	for _, group := range []struct{ name, lists string }{{"passwd", "users groups"}, {"storage",
		"filesystems directories files links"}, {"systemd", "units"}, {"kernel_arguments", "should_exist should_not_exist"}} {
		var lists string
		for list := range strings.FieldsSeq(group.lists) {
			var items string
			for _, p := range pieces {
				if p.list == list {
					items += "    - " + strings.TrimLeft(indent(p.text, 6), " ")
				}
			}
			if items != "" {
				lists += "  " + list + ":\n" + items
			}
		}
		if lists != "" {
			text += group.name + ":\n" + lists
		}
	}
	return text
}

func file(path string, mode int, text string, more ...string) piece {
	return piece{"files", fmt.Sprintf("path: %s\nmode: %#o\n%scontents:\n  inline: |\n%s",
		path, mode, strings.Join(append(more, ""), "\n"), indent(text, 4))}
}

func unit(name, text string) piece {
	return piece{"units", "name: " + name + "\nenabled: true\ncontents: |\n" + indent(text, 2)}
}

func idle(name, text string) piece {
	return piece{"units", "name: " + name + "\ncontents: |\n" + indent(text, 2)}
}

func dropin(name, text string) piece {
	return piece{"units", "name: " + name + "\ndropins:\n  - name: 50-site.conf\n    contents: |\n" + indent(text, 6)}
}

const install = "\n[Install]\nWantedBy=multi-user.target"

// service is a.service, with these lines in its [Service] section.
func service(lines ...string) piece {
	return unit("a.service", "[Service]\n"+strings.Join(lines, "\n")+install)
}

// running is a service that runs a shell script.
func running(script string) []piece {
	return []piece{file("/usr/local/bin/job", 0o755, "#!/bin/bash\nset -eu\n"+script), service("ExecStart=/usr/local/bin/job")}
}

func of(pieces ...piece) []piece { return pieces }

// example is a fragment with one fault, or with none if want is empty.
type example struct {
	want   string // the severity and the rule
	names  string // is in the message
	at     string // is on the finding's line; default: names
	pieces []piece
}

func sound(pieces ...piece) example { return example{pieces: pieces} }

// try checks each example as a fragment of a worker.
func try(t *testing.T, examples []example) {
	t.Helper()
	t.Parallel()
	for _, e := range examples {
		text := config(e.pieces...)
		if findings := checktest.Role(t, check.Rules, "worker", text); !e.matches(text, findings) {
			t.Errorf("want %q naming %q at %q, got:\n%s\nfor:\n%s", e.want, e.names, e.at, findings, text)
		}
	}
}

func (e example) matches(text string, findings diag.List) bool {
	if e.want == "" || len(findings) != 1 {
		return e.want == "" && len(findings) == 0
	}
	if e.at == "" {
		e.at = e.names
	}
	f, lines := findings[0], strings.Split(text, "\n")
	return string(f.Severity)+" "+f.Rule == e.want && strings.Contains(f.Message, e.names) && f.Hint != "" &&
		f.File == checktest.Fragment && f.Line > 0 && f.Line <= len(lines) && strings.Contains(lines[f.Line-1], e.at)
}
