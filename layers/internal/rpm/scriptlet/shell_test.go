package scriptlet_test

import (
	"strings"
	"testing"
)

// flows are scripts that show where they go by calling mark, and the marks that they make.
var flows = [][2]string{
	{"for i in a b c; do [ $i = b ] && continue; mark $i; done", "a c"},
	{"for i in a b c; do [ $i = b ] && break; mark $i; done; mark end$?", "a end0"},
	{"for i in a b; do for j in x y; do mark $i$j; continue 2; done; mark no; done", "ax bx"},
	{"for i in a b; do for j in x y; do mark $i$j; break 5; done; mark no; done; mark end", "ax end"},
	{"for i in a b; do if continue; then mark no; fi; done; mark end", "end"},
	{"for i in 1 2; do for j in a{x,y}; do mark $j$i; done; done", "ax1 ay1 ax2 ay2"},
	{"x=out; (x=in; mark $x; exit 3; mark no); mark $x$?", "in out3"},
	{"x=out; f() { local x=in; mark $x$1$#; return 2; mark no; }; f a b; mark $x$?$1", "ina2 out21"},
	{"f() { exit 0; }; mark a; f; mark no", "a"},
	{"f() { mark f$x; }; x=1 f; mark g$x", "f1 g"},
	{"x=$(echo a b | grep -v c; false); mark s$?; for i in $x; do mark $i; done", "s1 a b"},
	{"x=$(echo a >&2; echo b 2>/dev/null; echo c >/dev/null); mark x$x", "xb"},
	{"echo Ab | { grep -qi '^a.$' && mark yes; }; echo a+b | grep -qx 'a+b' && mark plus; echo ab | grep -qF a. || mark fixed",
		"yes plus fixed"},
	{"false | true; mark a$?; set -o pipefail; false | true; mark b$?; ! false; mark c$?", "a0 b1 c0"},
	{"set -eu; false || mark a; false && mark no; ! true; if false; then :; fi; f() { false; mark b; }; f && mark c", "a b c"},
	{"case '?' in a|b) mark no;; *) mark other;; esac; export x=1; [[ $x = 1 && ! -n $y ]] && mark yes", "other yes"},
}

func TestControlFlow(t *testing.T) {
	for _, c := range flows {
		effects, refusal := analyze(t, scripts{"post": "mark() { systemctl enable $1; }\n" + c[0]})
		if got := strings.ReplaceAll(strings.Join(effects.Enable, " "), ".service", ""); got != c[1] || refusal != nil {
			t.Errorf("%s\n got %q, %v\nwant %q", c[0], got, refusal, c[1])
		}
	}
}

const unedited = "#USER=a:a\n #USER=b+\nlast a.a"

// edits are scripts for sed, and what they make of unedited.
var edits = [][2]string{
	{"s:^#USER=:USER=:", "USER=a:a\n #USER=b+\nlast a.a"},
	{"s/a/$1/", "#USER=$1:a\n #USER=b+\nl$1st a.a"},
	{`s/a\.*/x/g`, "#USER=x:x\n #USER=b+\nlxst xx"},
	{"s/b+$//", "#USER=a:a\n #USER=\nlast a.a"},
	{"s,^[ #]*U.*=,,", "a:a\nb+\nlast a.a"},
}

func TestEdits(t *testing.T) {
	for _, c := range edits {
		effects, refusal := analyze(t, scripts{"post": "sed -i '" + c[0] + "' /etc/a.conf"})
		if refusal != nil {
			t.Fatal(refusal)
		}
		if got, err := effects.Edits[0].Apply(unedited); got != c[1] || err != nil {
			t.Errorf("%s: got %q, %v", c[0], got, err)
		}
	}
}
