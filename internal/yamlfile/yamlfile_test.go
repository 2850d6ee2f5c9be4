package yamlfile_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

type sample struct {
	Name  yamlfile.Text     `yaml:"name"`
	Count int               `yaml:"count"`
	On    bool              `yaml:"enabled"`
	List  []string          `yaml:"list"`
	Map   map[string]string `yaml:"map"`
	Other map[string]string `yaml:"other"`
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const text = "# é\nname: 1.30\ncount: 0644\nenabled: Yes\n" +
		"list: 52:54:00:00:00:01\nmap: &m {a: 010, b: }\nother: {<<: *m, a: x}\n"
	want := sample{
		yamlfile.Text{Value: "1.30", Pos: diag.Pos{File: "f", Line: 2, Column: 7}}, 0o644, true,
		[]string{"52:54:00:00:00:01"}, map[string]string{"a": "010", "b": ""}, map[string]string{"a": "x", "b": ""},
	}
	for name, e := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8, "BOM": unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			data, err := e.NewEncoder().String(strings.ReplaceAll(text, "\n", lineEnd))
			if err != nil {
				t.Fatal(err)
			}
			var got sample
			if problems := yamlfile.Load("f", []byte(data), &got); problems != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s with %q: %+v %v", name, lineEnd, got, problems)
			}
		}
	}
}

func TestJSONAsProgramsWriteIt(t *testing.T) {
	var got sample
	text := "{\n\t" + `"name": "\ud83d\ude00 \/ \\ud83d\\ude00 \u00e9"` + "\n}\n"
	if problems := yamlfile.Load("f", []byte(text), &got); problems != nil || got.Name.Value != `😀 / \ud83d\ude00 é` {
		t.Errorf("%q, %v", got.Name.Value, problems)
	}
}

func TestProblems(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, c := range []struct{ text, want string }{
		{"nmae: a\ncount: 1.5\n", "f:1:1: error: unknown key \"nmae\" [unknown-key]\n" +
			"  hint: did you mean \"name\"?\nf:2:8: error: count must be a whole number"},
		{"name: a\nname: b\n", "f:2:1: error: the key \"name\" is already set on line 1"},
		{"map:\n\ta: b\n", "hint: indent with spaces"},
		{"name: caf\xe9\n", "f:1:10: error: this is not UTF-8"},
		{"a\x00:\x00 \x00b\x00", "UTF-16 without a byte order mark"},
		{"\xff\xfe\x00\x00a\x00\x00\x00:\x00\x00\x00", "it is UTF-32"},
		{"name: a\n\x1a", "control character"},
		{"```yaml\nname: a\n```\n", "remove the ``` lines"},
		{"name: a\ncount:\u00a01\nlist: []\n", "no-break space"},
		{"name: \x1b[1ma\n", "control character"},
		{"map: {a: ${{ vars.a }}}\n", "put quotes around"},
		{"// ours\n{\"name\": \"a\",\n\"count\": 1}\n", "remove the // comment"},
		{"# nothing\n", "the file is empty"},
		{"name: [a]\nlist: {a: b}\n", "f:2:7: error: list must be a list"},
		{"\"a\\nb\": 1\n", `unknown key "a\nb"`},
		{bomb, "with aliases expanded, the file is beyond the limit"},
		{"list: &a [*a]\n", "[limit]"},
		{"list: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "deeper than the limit"},
		{"name: &a " + strings.Repeat("x", 1<<20) + "\nlist: [" + strings.Repeat("*a, ", 20) + "]", "beyond the limit"},
		{strings.Repeat("#", yamlfile.MaxBytes+1), "larger than the limit"},
	} {
		if problems := yamlfile.Load("f", []byte(c.text), new(sample)); !strings.Contains(problems.Error(), c.want) {
			t.Errorf("%.40q gives:\n%.400v\nwant %s", c.text, problems, c.want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte("name: a\nmap: &m {a: b}\nother: {<<: [*m]}\nlist: [a, ~]\n---\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, problem := range yamlfile.Load("f", data, new(sample)) {
			if problem.File != "f" || problem.Hint == "" {
				t.Errorf("no place or hint: %v", problem)
			}
		}
	})
}
