package ignition_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	stock "github.com/coreos/ignition/v2/butane/config"
	"github.com/coreos/ignition/v2/butane/config/common"
	"github.com/coreos/ignition/v2/config/v3_6"
	"github.com/coreos/ignition/v2/config/v3_6/types"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render/nodetest"
)

// seeded fixes the seed, unless -rapid.seed chooses another.
func seeded(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("20261225"); err != nil {
			t.Fatal(err)
		}
	}
}

// anyText favours what YAML treats specially.
var anyText = rapid.Map(rapid.SliceOfN(rapid.OneOf(
	rapid.SampledFrom([]string{"\n", "\n", " ", "\t", "\r", "#", ": ", "- ", "---", "...", "'", `"`, `\`, "|",
		"%", "yes", "null", "0644", "1e3", "\u0085", "\u00a0", "\u2028", "\ufeff", "\x00", "\x7f", "é", "😀"}),
	rapid.StringN(0, 6, -1),
), 0, 8), func(parts []string) string { return strings.Join(parts, "") })

// fragment draws Butane over few names, so that fragments collide.
func fragment(t *rapid.T) string {
	quote := func(label string) string { return fmt.Sprintf("%+q", anyText.Draw(t, label)) }
	maybe := func(text string) string { return rapid.SampledFrom([]string{"", text}).Draw(t, "field") }
	names := func() []string {
		return rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.ID).Draw(t, "names")
	}
	lists := map[string][]string{}
	for _, name := range names() {
		mode := maybe(fmt.Sprintf(", mode: %d", rapid.SampledFrom([]int{0, 0o600, 0o644, 0o755}).Draw(t, "mode")))
		switch kind := rapid.SampledFrom([]string{"files", "files", "files", "directories", "links"}).Draw(t, "kind"); kind {
		case "files":
			mode += maybe(", contents: {inline: "+quote("inline")+"}") +
				maybe(", append: [{inline: "+quote("append")+"}]") + maybe(", user: {name: "+name+"}")
			fallthrough
		case "directories":
			lists[kind] = append(lists[kind], "{path: /etc/"+name+mode+"}")
		default:
			lists[kind] = append(lists[kind], fmt.Sprintf("{path: /etc/%s, target: %+q}", name, "/"+anyText.Draw(t, "target")))
		}
	}
	for _, name := range names() {
		unit := fmt.Sprintf("%q", "[Install]\nWantedBy="+rapid.StringMatching(`[a-z #:]{1,6}`).Draw(t, "unit")+maybe("\n"))
		lists["units"] = append(lists["units"],
			"{name: "+name+".service"+maybe(", enabled: true")+maybe(", mask: false")+maybe(", contents: "+unit)+
				maybe(", dropins: [{name: x"+maybe("y")+".conf, contents: "+unit+"}]")+"}")
	}
	for _, name := range names() {
		lists["users"] = append(lists["users"], "{name: "+name+maybe(", gecos: "+quote("gecos"))+
			maybe(", ssh_authorized_keys: ["+quote("key")+"]")+maybe(", uid: 1001")+"}")
	}
	list := func(kind string) string { return kind + ": [" + strings.Join(lists[kind], ", ") + "]" }
	version := rapid.IntRange(0, 6).Draw(t, "version")
	text := fmt.Sprintf("variant: fcos\nversion: 1.%d.0\nstorage: {%s, %s, %s}\nsystemd: {%s}\npasswd: {%s}\n",
		version, list("files"), list("directories"), list("links"), list("units"), list("users"))
	if version >= 4 {
		text += maybe(fmt.Sprintf("kernel_arguments: {should_exist: [v%d]}\n", version))
	}
	return text + maybe(fmt.Sprintf("ignition: {timeouts: {http_total: %d}}\n", version))
}

func mergeLiterals(t rapid.TB, fragments ...string) *ignition.Config {
	translator := ignition.NewTranslator()
	var entries []*ignition.Entry
	for _, text := range fragments {
		f, problems := ignition.Literal(ignition.ByUser, "test.bu", []byte(text))
		if problems != nil {
			t.Fatalf("%v\n%s", problems, text)
		}
		more, problems := translator.Fragment(f, nil)
		if problems.HasErrors() {
			t.Fatalf("%v\n%s", problems, text)
		}
		entries = append(entries, more...)
	}
	config, problems := translator.Merge(entries)
	if problems.HasErrors() {
		t.Fatalf("%v", problems)
	}
	return config
}

// translate runs Butane as its program does. With strict, a warning fails too.
func translate(t rapid.TB, text string, strict bool) []byte {
	ignition, report, err := stock.TranslateBytes([]byte(text), common.TranslateBytesOptions{})
	if err != nil || strict && len(report.Entries) > 0 {
		t.Fatalf("Butane: %v\n%s\n%s", err, report, text)
	}
	return ignition
}

// canonical returns a config as text, with embedded bytes decoded and files in path order.
func canonical(t *testing.T, c types.Config) string {
	var decode func(v reflect.Value)
	decode = func(v reflect.Value) {
		if r, ok := v.Addr().Interface().(*types.Resource); ok && r.Source != nil && strings.HasPrefix(*r.Source, "data:") {
			r.Source, r.Compression = new(fmt.Sprintf("%q", nodetest.Contents(t, *r))), nil
		} else if v.Kind() == reflect.Struct {
			for i := range v.NumField() {
				decode(v.Field(i))
			}
		} else if v.Kind() == reflect.Slice {
			for i := range v.Len() {
				decode(v.Index(i))
			}
		}
	}
	decode(reflect.ValueOf(&c).Elem())
	slices.SortFunc(c.Storage.Files, func(a, b types.File) int { return strings.Compare(a.Path, b.Path) })
	slices.SortFunc(c.Storage.Links, func(a, b types.Link) int { return strings.Compare(a.Path, b.Path) })
	slices.SortFunc(c.Storage.Directories, func(a, b types.Directory) int { return strings.Compare(a.Path, b.Path) })
	text, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestMergeAgreesWithIgnition(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(rt *rapid.T) {
		fragments := rapid.SliceOfN(rapid.Custom(fragment), 1, 4).Draw(rt, "fragments")
		var want types.Config
		for _, text := range fragments {
			want = v3_6.Merge(want, nodetest.Parse(t, translate(rt, text, false)).Config)
		}
		got := nodetest.Parse(t, mergeLiterals(rt, fragments...).AppendIgnition(nil)).Config
		if got, want := canonical(t, got), canonical(t, want); got != want {
			rt.Fatalf("got  %s\nwant %s", got, want)
		}
	})
}

func TestButaneAgreesWithIgnition(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(rt *rapid.T) {
		config := mergeLiterals(rt, rapid.SliceOfN(rapid.Custom(fragment), 1, 3).Draw(rt, "fragments")...)
		readable := string(config.AppendButane(nil))
		got := canonical(t, nodetest.Parse(t, translate(rt, readable, true)).Config)
		if want := canonical(t, nodetest.Parse(t, config.AppendIgnition(nil)).Config); got != want {
			rt.Fatalf("got  %s\nwant %s\nfrom\n%s", got, want, readable)
		}
	})
}

func TestAnyTextSurvivesInButane(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(rt *rapid.T) {
		var files []ignition.File
		for i, text := range rapid.SliceOfN(rapid.OneOf(anyText,
			rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })), 30, 30).Draw(rt, "texts") {
			files = append(files, ignition.File{Path: fmt.Sprint("/etc/", i), Mode: 0o644, Text: text})
		}
		translator := ignition.NewTranslator()
		entries, problems := translator.Files(files)
		config, more := translator.Merge(entries)
		problems.Add(more...)
		if problems != nil {
			rt.Fatal(problems)
		}
		readable := config.AppendButane(nil)
		if err := yaml.Unmarshal(readable, new(yaml.Node)); err != nil {
			rt.Fatalf("imgforge's own reader refuses it: %v", err)
		}
		node := nodetest.Parse(t, translate(rt, string(readable), true))
		for _, f := range files {
			if got := node.Files[f.Path].Text; got != f.Text {
				rt.Fatalf("%q became %q", f.Text, got)
			}
		}
	})
}
