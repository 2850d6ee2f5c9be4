package scriptlet_test

import (
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/rpm"
	"github.com/imgforge/imgforge/internal/rpm/rpmtest"
	"github.com/imgforge/imgforge/internal/rpm/scriptlet"
)

type scripts = map[string]string

func analyze(t testing.TB, s scripts, provides ...string) (scriptlet.Effects, error) {
	base := rpmtest.Describe(t, rpmtest.Package{Name: "base", Provides: []string{"group(wheel)"}, Files: []rpmtest.File{{Path: "/usr/bin/tool"}}})
	p := rpmtest.Package{Name: "a", Scripts: s, Provides: provides, Files: []rpmtest.File{{Path: "/usr/lib/systemd/system/a.service"}}}
	return scriptlet.Analyze(rpmtest.Open(t, p), []*rpm.Package{base})
}

var (
	preset = scriptlet.Effects{Presets: []string{"a.service"}}
	usual  = []struct {
		scripts scripts
		want    scriptlet.Effects
	}{
		{scripts{"post": "if [ $1 -eq 1 -a -x /usr/bin/systemctl ] ; then\n # first\n /usr/bin/systemctl --no-reload preset a.service &>/dev/null || :\nfi"}, preset},
		{scripts{ // the manner of openSUSE's %service_add_pre and %service_add_post
			"pre": `test -n "$FIRST_ARG" || FIRST_ARG="$1"
[ -d /var/lib/systemd/migrated ] || mkdir -p /var/lib/systemd/migrated || :
for service in a.service; do
	if [ ! -e /usr/lib/systemd/system/$service ]; then mkdir -p /run/systemd/rpm/needs-preset; touch /run/systemd/rpm/needs-preset/$service; fi
done`,
			"post": `if [ "$YAST_IS_RUNNING" != "instsys" ]; then /usr/bin/systemctl daemon-reload || :; fi
for service in a.service; do
	sysv_service=${service%.*}
	if [ -e /run/systemd/rpm/needs-preset/$service ]; then
		/usr/bin/systemctl preset "$service" || :
		rm "/run/systemd/rpm/needs-preset/$service" || :
	elif [ ! -e /var/lib/systemd/migrated/$sysv_service ]; then
		/usr/sbin/systemd-sysv-convert --apply $sysv_service || :
	fi
done`,
		}, preset},
		{scripts{"post": "/usr/lib/systemd/systemd-update-helper install-user-units u.socket"}, scriptlet.Effects{UserPresets: []string{"u.socket"}}},
		{scripts{"posttrans": "case $1 in 1) systemctl enable --now a;; *) other;; esac"}, scriptlet.Effects{Enable: []string{"a.service"}}},
		{scripts{"post -p /sbin/ldconfig": ""}, scriptlet.Effects{Ldconfig: true}},
		{scripts{"post": "/sbin/ldconfig\nexit 0\nother"}, scriptlet.Effects{Ldconfig: true}},
		{scripts{"pre": "systemd-sysusers --replace=/usr/lib/sysusers.d/a.conf - <<EOF || :\n# a\nu a - \"The a\"\nm a wheel\nEOF\necho 'g b 7' | systemd-sysusers -"},
			scriptlet.Effects{Sysusers: []string{`u a - "The a"`, "m a wheel", "g b 7"}}},
		{scripts{"pre": `getent group 'a' >/dev/null || groupadd -f -g '77' -r 'a' || :
if ! getent passwd 'a' >/dev/null; then
	if ! getent passwd '77' >/dev/null; then useradd -r -u '77' -g 'a' -d '/var/lib/a' -s '/sbin/nologin' -c '100% "a"' 'a' || :; else other; fi
fi
id -u b >/dev/null 2>&1 || /usr/sbin/useradd -rM -g a -G wheel b
if getent group 'wheel' >/dev/null; then usermod -a -G 'wheel' 'a' || :; fi`},
			scriptlet.Effects{Sysusers: []string{"g a 77", `u a 77 "100%% \"a\"" /var/lib/a /sbin/nologin`, `u b -:a "" / /usr/sbin/nologin`, "m b wheel", "m a wheel"}}},
		{scripts{"post": "command -v systemd-tmpfiles >/dev/null && systemd-tmpfiles --create a.conf || :\nif [[ $1 -gt 1 || -d /run/systemd/system ]]; then other; fi"}, scriptlet.Effects{}},
		{scripts{"preun": "other", "postun": "other", "triggerin -- absent": "other", "filetriggerin -- /absent": "other", "pretrans -p <lua>": "-- nothing"}, scriptlet.Effects{}},
		{scripts{"triggerun -- base": "other"}, scriptlet.Effects{}},
	}
)

func TestUsualScriptlets(t *testing.T) {
	for _, c := range usual {
		if got, err := analyze(t, c.scripts); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%v:\n got %#v, %v\nwant %#v", c.scripts, got, err, c.want)
		}
	}
}

func TestProvidedUsersComeFirst(t *testing.T) {
	line := `u a 5 "A" /var/lib/a`
	got, err := analyze(t, scripts{"pre": "useradd -r a"}, "user(a) = "+base64.StdEncoding.EncodeToString([]byte(line+"\x00")), "group(a)")
	if err != nil || !slices.Equal(got.Sysusers, []string{line}) {
		t.Errorf("%q, %v", got.Sysusers, err)
	}
	if _, err := analyze(t, nil, "user(a) = "+base64.StdEncoding.EncodeToString([]byte("u a\nu b 0"))); err == nil {
		t.Error("accepted two lines as one")
	}
}

var refused = [][3]string{
	{"post", ":\nalternatives --install x || :", "a-1-1.x86_64: its %post scriptlet runs `alternatives --install x || :` (line 2)"},
	{"post", "[ -x /bin/tool ] && tool", "`tool`"},
	{"post", "test -f /usr/lib/systemd/system/a.service && other", "`other`"},
	{"post", "echo x > /etc/motd", "/etc/motd"},
	{"post", "echo $(reboot)", "reboot"},
	{"post", "X=`id`", "X="},
	{"post", "echo {1..999999999}", "echo"},
	{"post", "echo ~root", "echo"},
	{"post", "touch /run/systemd/rpm/../../../etc/x", "touch"},
	{"post", "systemctl mask a", "mask"},
	{"post", "systemctl enable 'a\nenable b'", "enable"},
	{"post", "/opt/a/systemctl preset a", "/opt/a"},
	{"post", "systemd-tmpfiles --create - <<E\nd /x\nE", "tmpfiles"},
	{"pre", "useradd -p secret a", "useradd"},
	{"pre", "useradd -c 'x\nu evil 0' a", "useradd"},
	{"pre", "exit 1", "exit 1"},
	{"pre", "if then", "cannot be parsed"},
	{"pre", "x=aaaaaaaa; for i in 1 2 3 4 5 6 7 8 9 10 11 12; do x=$x$x; done", "x=$x$x"},
	{"pretrans -p <lua>", "os.remove('/x')", "%pretrans scriptlet is written in Lua"},
	{"posttrans -p /usr/bin/perl", "1", "is run by /usr/bin/perl"},
	{"triggerin -- base", "other", "%triggerin -- base"},
	{"transfiletriggerin -- /usr/bin", "other", "%transfiletriggerin -- /usr/bin"},
}

func TestOtherScriptletsAreRefusedByName(t *testing.T) {
	for _, c := range refused {
		_, err := analyze(t, scripts{c[0]: c[1]})
		if !errors.As(err, new(diag.List)) || !strings.Contains(err.Error(), c[2]) || !strings.Contains(err.Error(), "--format containerfile") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestBuiltInPackagesPass(t *testing.T) {
	var units []string
	for _, p := range slices.Concat(rpmtest.Kubernetes("1.34.3", "x86_64", nil), rpmtest.CRIO("1.34.2", "x86_64", nil), rpmtest.Fedora("x86_64", nil)) {
		effects, err := scriptlet.Analyze(rpmtest.Open(t, p), nil)
		if err != nil {
			t.Error(err)
		}
		units = append(units, effects.Presets...)
	}
	if !slices.Equal(units, []string{"kubelet.service", "crio.service", "conntrackd.service", "keepalived.service"}) {
		t.Error(units)
	}
}

func FuzzShell(f *testing.F) {
	for _, c := range usual {
		f.Add(c.scripts["pre"] + c.scripts["post"])
	}
	for _, c := range refused {
		f.Add(c[1])
	}
	f.Fuzz(func(t *testing.T, script string) {
		effects, err := analyze(t, scripts{"post": script})
		if err != nil && !errors.As(err, new(diag.List)) {
			t.Errorf("not blamed on the input: %v", err)
		}
		if text := strings.Join(slices.Concat(effects.Sysusers, effects.Enable), ""); strings.ContainsAny(text, "\r\n") {
			t.Errorf("a line is broken: %q", text)
		}
	})
}
