package scriptlet_test

import (
	"encoding/base64"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/alternatives"
	"github.com/imgforge/imgforge/layers/internal/rpm/scriptlet"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

type scripts = map[string]string

var ownFiles = []rpmtest.File{
	{Path: "/usr/lib/systemd/system/a.service"}, {Path: "/usr/sbin/a.real", Mode: 0o755, Content: "x"},
	{Path: "/usr/bin/a.link", Link: "a.real"},
	{Path: "/usr/bin/a", Ghost: true}, {Path: "/etc/a.key", Ghost: true}, {Path: "/etc/a.conf", Content: "x"},
	{Path: "/etc/a", Mode: fs.ModeDir, Owner: "a", Group: "a"}, {Path: "/etc/a/own", Owner: "a", Group: "a"},
	{Path: "/etc/mixed", Mode: fs.ModeDir, Owner: "a"},
	{Path: "/etc/mixed/roots"}, {Path: "/usr/share/selinux/packages/a.pp.bz2"},
}

// analyze adds the package a, beside another, to a small base.
func analyze(t testing.TB, s scripts, provides ...string) (scriptlet.Effects, *scriptlet.Refusal) {
	installed := rpmtest.Describe(t,
		rpmtest.Package{Name: "base", Provides: []string{"group(wheel)"}, Files: []rpmtest.File{{Path: "/usr/bin/tool"}}})
	base := scriptlet.Base{Packages: []*rpm.Package{installed}, Shells: "/bin/sh\n"}
	base.Entries = map[string]filetree.Entry{
		"/usr/bin/tool": {Mode: 0o755}, "/usr/sbin": {Mode: fs.ModeSymlink, Link: "bin"},
		"/etc/shells": {}, "/etc/selinux/config": {},
		"/usr/lib/systemd/system/sshd.service":   {},
		"/usr/lib/systemd/system/getty@.service": {}, "/usr/lib/modules/6.1/vmlinuz": {},
		"/etc/alternatives/tool": {Mode: fs.ModeSymlink, Link: "/usr/bin/tool"},
	}
	base.Groups = map[string]int{"docker": 980}
	a := rpmtest.Open(t, rpmtest.Package{Name: "a", Scripts: s, Provides: provides, Files: ownFiles})
	b := rpmtest.Open(t,
		rpmtest.Package{Name: "b", Files: []rpmtest.File{{Path: "/usr/bin/b", Ghost: true}, {Path: "/etc/b.conf"}}})
	return scriptlet.NewImage(base, a, b).Analyze(a)
}

var (
	preset = scriptlet.Effects{Presets: []string{"a.service"}}
	usual  = []struct {
		scripts scripts
		want    scriptlet.Effects
	}{
		{scripts{"post": "if [ $1 -eq 1 -a -x /usr/bin/systemctl ] ; then\n # first\n" +
			" /usr/bin/systemctl --no-reload preset a.service &>/dev/null || :\nfi"},
			preset},
		{scripts{ // the manner of openSUSE's %service_add_pre and %service_add_post
			"pre": `test -n "$FIRST_ARG" || FIRST_ARG="$1"
[ -d /var/lib/systemd/migrated ] || mkdir -p /var/lib/systemd/migrated || :
for service in a.service; do
	if [ ! -e /usr/lib/systemd/system/$service ]; then
		mkdir -p /run/systemd/rpm/needs-preset; touch /run/systemd/rpm/needs-preset/$service
	fi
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
		{scripts{"post": "/usr/lib/systemd/systemd-update-helper install-user-units u.socket"},
			scriptlet.Effects{UserPresets: []string{"u.socket"}}},
		{scripts{"posttrans": "case $1 in 1) systemctl enable --now a;; *) other;; esac"},
			scriptlet.Effects{Enable: []string{"a.service"}}},
		{scripts{"post -p /sbin/ldconfig": ""}, scriptlet.Effects{}},
		{scripts{"post": "/sbin/ldconfig\nexit 0\nother"}, scriptlet.Effects{}},
		{scripts{"pre": "systemd-sysusers --replace=/usr/lib/sysusers.d/a.conf - <<EOF || :\n" +
			"# a\nu a - \"The a\"\nm a wheel\nEOF\necho 'g b 7' | systemd-sysusers -"},
			scriptlet.Effects{Sysusers: []string{`u a - "The a"`, "m a wheel", "g b 7"}}},
		{scripts{"pre": `getent group 'a' >/dev/null || groupadd -f -g '77' -r 'a' || :
if ! getent passwd 'a' >/dev/null; then
	if ! getent passwd '77' >/dev/null; then
		useradd -r -u '77' -g 'a' -d '/var/lib/a' -s '/sbin/nologin' -c '100% "a"' 'a' || :
	else other; fi
fi
id -u b >/dev/null 2>&1 || /usr/sbin/useradd -rM -g a -G wheel b
if getent group 'wheel' >/dev/null; then usermod -a -G 'wheel' 'a' || :; fi`},
			scriptlet.Effects{Sysusers: []string{"g a 77", `u a 77 "100%% \"a\"" /var/lib/a /sbin/nologin`,
				`u b -:a "" / /usr/sbin/nologin`, "m b wheel", "m a wheel"}}},
		{scripts{"post": "command -v systemd-tmpfiles >/dev/null && systemd-tmpfiles --create a.conf || :\n" +
			"if [[ $1 -gt 1 || -d /run/systemd/system ]]; then other; fi"},
			scriptlet.Effects{}},
		{scripts{"preun": "other", "postun": "other", "triggerin -- absent": "other",
			"filetriggerin -- /absent": "other", "pretrans -p <lua>": "-- nothing"},
			scriptlet.Effects{}},
		{scripts{"post": "if getent group docker; then usermod -aG docker a; fi"},
			scriptlet.Effects{Sysusers: []string{"m a docker"}}},
		{scripts{"triggerun -- base": "other"}, scriptlet.Effects{}},
		{scripts{"post": `if [ -x /usr/sbin/a.real ] && systemd-detect-virt | grep -qi kvm && a.real --probe
then mkdir /mnt/a; fi
systemd-detect-virt -q --vm && other
[ "$(systemd-detect-virt)" = none ] && systemctl preset a`}, preset},
		{scripts{"post": `old=no
systemctl is-enabled old-a >/dev/null 2>&1 && old=yes
systemctl -q is-active sshd && other
systemctl is-active a | grep -qx active && other
systemctl disable --now old-a.service || :
if [ $old = yes ]; then systemctl enable a; else systemctl preset a; fi`}, preset},
		{scripts{"post": "[ -S /run/a.sock -o -L /usr/bin/a.real -o -d /etc/a.conf " +
			"-o -s /etc/a/own -o -x /etc/a.conf -o -e /etc/a.key ] && other"},
			scriptlet.Effects{}},
		{scripts{"post": "[ -h /sbin/a.link -a -f /bin/a.link -a -x /usr/bin/a.link " +
			"-a -s /etc/a.conf -a -w /etc/b.conf ] && systemctl preset a"}, preset},
		{scripts{"pre": "test -e /etc/a.conf && other\nrm -f /etc/a.conf /var/lib/old-a\n" +
			"mkdir -p /var/lib/rpm-state/a\ntouch /var/lib/rpm-state/a/new",
			"posttrans": "if rm /var/lib/rpm-state/a/new; then systemctl preset a; fi\nrmdir /var/lib/rpm-state/a"}, preset},
		{scripts{"post": "depmod -a $(uname -r)\nrestorecon -R /etc/a\n" +
			"chown -R a:a /etc/a\nchmod 755 /usr/bin/a.real\nkillall -HUP a || :"},
			scriptlet.Effects{}},
		{scripts{"post": "for s in /bin/sh /bin/a; do grep -qxF $s /etc/shells || echo $s >> /etc/shells; done"},
			scriptlet.Effects{Shells: []string{"/bin/a"}}},
		{scripts{"post": "for d in /bin /usr/bin; do { cat /etc/shells; " +
			"echo $d/a; } > /etc/shells.tmp && mv /etc/shells{.tmp,}; done"},
			scriptlet.Effects{Shells: []string{"/bin/a", "/usr/bin/a"}}},
		{scripts{"pre": "test -L /usr/bin/a || rm -f /usr/bin/a\nalternatives --remove a /usr/bin/a.old",
			"post": `/usr/sbin/update-alternatives --install /usr/bin/a a /usr/sbin/a.real 10 --family f \
	--slave /usr/bin/a.link a-link /usr/bin/tool
test "$(readlink -e /usr/bin/a)" = /usr/bin/a.real && alternatives --set a /usr/sbin/a.real`},
			scriptlet.Effects{Removed: []string{"/usr/bin/a.link"}, Alternatives: []alternatives.Alternative{{
				Link: alternatives.Link{Path: "/usr/bin/a", Name: "a",
					Target: "/usr/sbin/a.real"}, Priority: 10, Family: "f", Chosen: true,
				Followers: []alternatives.Link{{Path: "/usr/bin/a.link", Name: "a-link", Target: "/usr/bin/tool"}},
			}}}},
		{scripts{"post": "sed -i 's|^#USER=|USER=|' /etc/a.conf\nrm /usr/bin/a.real\n[ -e /usr/bin/a.real ] && other"},
			scriptlet.Effects{Edits: []scriptlet.Edit{{Path: "/etc/a.conf", Pattern: "^#USER=", Replacement: "USER="}},
				Removed: []string{"/usr/sbin/a.real"}}},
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
	got, err := analyze(t, scripts{"pre": "useradd -r a"},
		"user(a) = "+base64.StdEncoding.EncodeToString([]byte(line+"\x00")), "group(a)")
	if err != nil || !slices.Equal(got.Sysusers, []string{line}) {
		t.Errorf("%q, %v", got.Sysusers, err)
	}
	if _, err := analyze(t, nil, "user(a) = "+base64.StdEncoding.EncodeToString([]byte("u a\nu b 0"))); err == nil {
		t.Error("accepted two lines as one")
	}
}

var refused = [][3]string{
	{"post", ":\nalternatives --install x || :", "its %post scriptlet runs `alternatives --install x` (line 2)"},
	{"post", "[ -x /bin/tool ] && tool", "`tool`"},
	{"post", "test -f /usr/lib/systemd/system/a.service && other", "`other`"},
	{"post", "echo x > /etc/motd", "/etc/motd"},
	{"post", "echo $(reboot)", "reboot"},
	{"post", "X=`id`", "`id`"},
	{"post", "X=$(</etc/passwd)", "X="},
	{"post", "[ $(id -u root) = 5 ] || other", "`id -u root`"},
	{"post", "printf 'g a' | systemd-sysusers -", "printf"},
	// These would each lose an effect if they were taken for false, or for nothing.
	{"post", "[ -f /etc/a.key ] || other", "`other`"},
	{"post", "[ -f /etc/a.* ] && other", "/etc/a.*"},
	{"post", "[ -x /usr/bin/b ] && other", "/usr/bin/b"},
	{"post", "getent group new; [ $? = 2 ] && other", "`other`"},
	{"post", "systemctl is-enabled sshd && other", "is-enabled"},
	{"post", "systemctl is-enabled a && other", "is-enabled"},
	{"post", "systemctl disable a", "disable"},
	{"post", "systemctl disable getty@tty1", "disable"},
	{"post", "selinuxenabled && setsebool -P a on", "selinuxenabled"},
	{"post", "grep -q x /etc/a.conf && other", "grep"},
	{"post", "rm -f /usr/bin/tool", "rm"},
	{"post", "rm -f /etc/b.conf", "rm"},
	{"post", "rm -rf /etc/a", "rm"},
	{"post", "rm /etc/shells", "rm"},
	{"post", "touch /etc/a.key", "touch"},
	{"post", "chown -R a /etc/mixed", "chown"},
	{"post", "chmod 600 /etc/a.conf", "chmod"},
	{"post", "sed -i s/a/b/ /etc/b.conf", "sed"},
	{"post", `sed -i 's/\(a\)/\1/' /etc/a.conf`, "sed"},
	{"post", "echo /bin/a > /etc/shells", "do more to /etc/shells"},
	{"post", "cat /etc/shells > /etc/shells.bak", "leave /etc/shells.bak behind"},
	{"post", "alternatives --remove-all tool", "--remove-all"},
	{"post", "alternatives --remove tool /usr/bin/tool", "--remove"},
	{"post", "alternatives --set tool /usr/bin/tool", "--set"},
	{"post", "alternatives --install /usr/bin/a ../a /usr/bin/a.real 1", "../a"},
	{"post", "set -e\nsystemctl -q is-active a\nuseradd a", "fails at `systemctl -q is-active a`"},
	{"post", "f() { f; }; f", "too long"},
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
		_, refusal := analyze(t, scripts{c[0]: c[1]})
		if refusal == nil || !strings.Contains(refusal.Causes[0], c[2]) || len(refusal.Losses) == 0 {
			t.Errorf("%q: %v", c, refusal)
		}
	}
}

func TestRefusedScriptRemovesOnlyWhatItHasReplaced(t *testing.T) {
	effects, refusal := analyze(t, scripts{"post": `rm -f /etc/a.conf /usr/bin/a.link
alternatives --install /usr/bin/a.link a /usr/bin/a.real 1
ln -s a/own /etc/a.conf`})
	if refusal == nil || !slices.Equal(effects.Removed, []string{"/usr/bin/a.link"}) {
		t.Errorf("removed %q, %v", effects.Removed, refusal)
	}
}

func TestRefusalsSayWhatIsLost(t *testing.T) {
	for _, c := range []struct{ name, script, want, unwanted string }{
		{"post", ". /etc/selinux/config\nsemodule -i /usr/share/selinux/packages/a.pp.bz2",
			"the SELinux module /usr/share/selinux/packages/a.pp.bz2", "users"},
		{"post", "useradd a\nother\n/usr/sbin/alternatives --install /usr/bin/a a /usr/bin/a.real 1",
			"its alternatives", "users"},
		{"post", "other\n# no semodule here\ngroupadd a", "users and groups", "SELinux"},
		{"post", "dkms install a/1", "kernel modules that it compiles", "initramfs"},
		{"posttrans", "dracut -f", "initramfs", "keys"},
		{"post", "openssl rand 9 > /etc/a.key", "keys or IDs", "initramfs"},
		{"post", "other", "whatever else its %post does", "files"},
		{"pretrans -p <lua>", "print(1)", "only prepares an upgrade", "whatever"},
	} {
		_, refusal := analyze(t, scripts{c.name: c.script})
		if got := strings.Join(refusal.Losses, "\n"); !strings.Contains(got, c.want) || strings.Contains(got, c.unwanted) {
			t.Errorf("%q loses %q", c.script, got)
		}
	}
}

func TestBuiltInPackagesPass(t *testing.T) {
	var units []string
	for _, p := range slices.Concat(rpmtest.Kubernetes("1.34.3", "x86_64", nil),
		rpmtest.CRIO("1.34.2", "x86_64", nil), rpmtest.Fedora("x86_64", nil)) {
		a := rpmtest.Open(t, p)
		effects, err := scriptlet.NewImage(scriptlet.Base{}, a).Analyze(a)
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
		effects, _ := analyze(t, scripts{"post": script})
		for _, edit := range effects.Edits {
			if _, err := edit.Apply("a line\n"); err != nil {
				t.Error(err)
			}
		}
		if text := strings.Join(slices.Concat(effects.Sysusers, effects.Enable, effects.Shells),
			""); strings.ContainsAny(text, "\r\n") {
			t.Errorf("a line is broken: %q", text)
		}
	})
}
