package yamlfile

import (
	"math"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func counted(text string) int {
	c := counter{text: []byte(text), parent: -1}
	c.count(math.MaxInt)
	return c.values
}

// parsed returns the number of nodes that the parser makes, or -1 if it refuses the text.
func parsed(text string) (total int) {
	var size func(n *yaml.Node) int
	size = func(n *yaml.Node) int {
		sum := 1
		for _, child := range n.Content {
			sum += size(child)
		}
		return sum
	}
	var docs []yaml.Node
	if yaml.Load([]byte(text), &docs, yaml.WithAllDocuments()) != nil {
		return -1
	}
	for _, doc := range docs {
		total += size(&doc) - 1
	}
	return total
}

// In each of these, all values but the document's own are counted.
var countSamples = []string{
	"a: 1\nb:\n  - x\n  -\n  - c: d\n    e: [1, [2], {f: g}, ]\n",
	`{"a":[1,2,{"b":"c,\",d"}],"e":null}`,
	"a: |\n  - [1, 2]\n\n  b: c\nd: >-\n  {,,}\n",
	"- a: plain, text [1, 2]\n    - goes on, {a, b}\n  b: 'it''s: [1,\n    2]' # c: [d, e]\n",
	"a: &x [http://b, c]\nd: *x\ne: !!str f\n",
	"? a\n: b\n",
}

func TestCountingAgreesWithTheParser(t *testing.T) {
	for _, text := range countSamples {
		if got, want := counted(text), parsed(text)-1; got != want {
			t.Errorf("counted %d of %d in %q", got, want, text)
		}
	}
}

func FuzzCountIsNeverTooHigh(f *testing.F) {
	for _, text := range countSamples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		data, problems := PlainText("f", []byte(text))
		if problems != nil {
			return
		}
		if got, most := counted(string(data)), parsed(string(data)); most >= 0 && got > most {
			t.Errorf("counted %d of %d in %q", got, most, data)
		}
	})
}

var tooMany = map[string][]byte{
	"flow":  []byte("[" + strings.Repeat("a,", 8_000_000) + "]"),
	"block": []byte(strings.Repeat("- a\n", 4_000_000)),
	"keys":  []byte("a:\n" + strings.Repeat(" - b: c\n", 2_000_000)),
}

func TestTooManyValuesAreRefusedUnparsed(t *testing.T) {
	for name, text := range tooMany {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, problems := Parse("f", text)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<20 ||
			!strings.Contains(problems.Error(), "limit of 2000000 values") {
			t.Errorf("%s: allocated %d bytes, and says %v", name, spent, problems)
		}
	}
	if _, problems := Parse("f", []byte("a: |\n  "+strings.Repeat("[a],", MaxValues+1))); problems != nil {
		t.Errorf("one long text gives %v", problems)
	}
}

func BenchmarkRefuseTooManyValues(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if _, problems := Parse("f", tooMany["flow"]); problems == nil {
			b.Fatal("not refused")
		}
	}
}
