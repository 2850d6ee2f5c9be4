package alternatives

import (
	"reflect"
	"strings"
	"testing"
)

func same(a, b string) bool { return a == b }

func offer(target string, priority int, followers ...Link) Alternative {
	return Alternative{Link: Link{"/usr/bin/x", "x", target}, Priority: priority, Followers: followers}
}

func TestChoice(t *testing.T) {
	var g Group
	byHand := offer("/d", 1)
	byHand.Chosen = true
	for _, step := range []struct {
		add  Alternative
		want string
	}{{offer("/a", 10), "/a"}, {offer("/b", 10), "/a"}, {offer("/c", 20), "/c"},
		{offer("/c", 5), "/a"}, {byHand, "/d"}, {offer("/e", 99), "/d"}} {
		if err := g.Install(step.add, same); err != nil || g.Current().Target != step.want {
			t.Errorf("after %v: %s, %v", step.add, g.Current().Target, err)
		}
	}
	elsewhere := offer("/f", 1)
	elsewhere.Path = "/usr/bin/y"
	if err := g.Install(elsewhere, same); err == nil || !strings.Contains(err.Error(), "cannot also be for /usr/bin/y") {
		t.Error(err)
	}
}

func TestState(t *testing.T) {
	g := Group{offer("/a", 10, Link{"/man/x", "x-man", "/man/a"}), offer("/b", 5, Link{"/lib/x", "x-lib", "/lib/b"})}
	g[1].Family, g[1].Service = "f", "b"
	const state = "auto\n/usr/bin/x\nx-lib\n/lib/x\nx-man\n/man/x\n\n/a\n10\n\n/man/a\n/b\n@f@5 b\n/lib/b\n\n"
	if got := g.State(); got != state {
		t.Errorf("%q", got)
	}
	if got, err := Parse("x", state, "/a", same); err != nil || !reflect.DeepEqual(got, g) {
		t.Errorf("%v, %v", got, err)
	}
	if got, err := Parse("x", state, "/b", same); err != nil ||
		!strings.HasPrefix(got.State(), "manual\n") || got.Current().Target != "/b" {
		t.Errorf("with a link that was changed by hand: %v, %v", got, err)
	}
	for _, bad := range []string{"", "auto\n/usr/bin/x\n\n/a\nhigh\n",
		"auto\n/usr/bin/x\n\n/other\n1\n", "auto\n/usr/bin/x\nx-man\n\n/a\n1\n"} {
		if _, err := Parse("x", bad, "/a", same); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}
