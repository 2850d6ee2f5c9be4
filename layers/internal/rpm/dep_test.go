package rpm_test

import (
	"cmp"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

func TestVersionOrder(t *testing.T) {
	ascending := strings.Fields(
		"a 0.9 1~~ 1~rc1 1 1-1 1-1.fc44 1-2 1-10 1^ 1^git1 1.a 1.0 1.2 1.10 99999999999999999999 1:0 10:0")
	for i, a := range ascending {
		for j, b := range ascending {
			if got := rpm.ParseEVR(a).Compare(rpm.ParseEVR(b)); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s: %d", a, b, got)
			}
		}
	}
	if rpm.ParseEVR("0:1_01").Compare(rpm.ParseEVR("1.1")) != 0 {
		t.Error("zeros or separators count")
	}
}

var overlaps = []struct {
	provided, required string
	want               bool
}{
	{"a = 1-5", "a = 1", true}, {"a = 1-5", "a <= 1", true}, {"a = 1-5", "a > 1", false}, {"a = 1", "a > 1-5", true},
	{"a = 2:1", "a >= 6", true}, {"a = 2:6", "a = 6", false}, {"a", "a > 9", true}, {"a >= 2", "a < 2", false},
	{"a >= 2", "a <= 2", true}, {"a < 2", "a < 1", true}, {"a = 1~rc1", "a >= 1", false}, {"b", "a", false},
}

func TestOverlaps(t *testing.T) {
	for _, c := range overlaps {
		a, _ := rpm.ParseDep(c.provided)
		b, _ := rpm.ParseDep(c.required)
		if a.Overlaps(b) != c.want || b.Overlaps(a) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

var deps = map[string]string{
	"ethtool>=6": "ethtool >= 6", " a  ==\t1:2-3 ": "a = 1:2-3",
	"font(:lang=en)": "font(:lang=en)", "perl(A) => 1": "perl(A) >= 1",
	"(a()(64bit) or (b >= 1 with b < 2) or c)": "(a()(64bit) or (b >= 1 with b < 2) or c)",
	"( (a) if b else c )":                      "(a if b else c)",
	"":                                         "", "a b": "", "a >": "",
	">= 1": "", "a <> 1": "", "a != 1": "", "a\u00a0b": "", "a >= 1, b": "",
	"(a or b": "", "(a or b and c)": "", "(a if b if c)": "", "(a else b)": "",
	"()": "", "(a) b": "", "(a >= )": "", strings.Repeat("(", 9999): "",
}

func TestParseDep(t *testing.T) {
	for text, want := range deps {
		d, err := rpm.ParseDep(text)
		if e, _ := d.Expr(); (err != nil) != (want == "") || err == nil && e.String() != want {
			t.Errorf("%.40q: got %v, %v; want %q", text, e, err, want)
		}
	}
}

func FuzzParseDep(f *testing.F) {
	for text := range deps {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := rpm.ParseDep(text)
		if err != nil {
			return
		}
		if again, err := rpm.ParseDep(d.String()); err != nil || !reflect.DeepEqual(again, d) {
			t.Errorf("%#v comes back as %#v, %v", d, again, err)
		}
	})
}

var caps = map[string]string{
	"cap_net_raw=ep": "0100000200200000000000000000000000000000",
	"= cap_net_admin,CAP_BPF+p cap_chown+ip cap_chown-p": "0000000200100000010000008000000000000000",
	"cap_nonsense=p": "", "cap_chown": "", "cap_chown=x": "", "cap_chown=ep cap_kill=p": "",
}

func TestEncodeCaps(t *testing.T) {
	for text, want := range caps {
		if got, err := rpm.EncodeCaps(text); hex.EncodeToString(got) != want || (err != nil) != (want == "") {
			t.Errorf("%s: %x, %v", text, got, err)
		}
	}
}

func FuzzEncodeCaps(f *testing.F) {
	for text := range caps {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := rpm.EncodeCaps(text); err == nil && len(value) != 20 {
			t.Errorf("%x", value)
		}
	})
}
