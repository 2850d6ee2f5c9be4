package check_test

import "testing"

const works = "ExecStart=/usr/bin/true"

func ordered(name, unitLines, wantedBy string) piece {
	return unit(name, "[Unit]\n"+unitLines+"\n[Service]\n"+works+"\n[Install]\nWantedBy="+wantedBy)
}

// verifiable are the examples on which `systemd-analyze verify` has an opinion too.
var verifiable = []example{
	{"error unit-second-execstart", "a.service", "false", of(service(works, "ExecStart=/usr/bin/false"))},
	{"error unit-second-execstart", "a.service", "false", of(service("Type=notify", "ExecStart=/usr/bin/true ; /usr/bin/false"))},
	{"error unit-refused", "a.service", "name:", of(service("Type=oneshot", "ExecStartPre=/usr/bin/true"))},
	{"error unit-refused", "Restart=on-success", "", of(service("Type=oneshot", "Restart=on-success", works))},
	{"error unit-refused", "Type=dbus", "", of(service("Type=dbus", works))},
	{"error unit-refused", "a.service", "bin/true", of(service("ExecStart=bin/true"))},
	{"error unit-refused", "a.service", "'open", of(service("ExecStart=/usr/bin/echo 'open"))},
	{"error unit-refused", "a.timer", "", of(unit("a.timer", "[Timer]\nPersistent=true"+install), idle("a.service", "[Service]\n"+works))},
	{"error unit-refused", "a.socket", "", of(unit("a.socket", "[Socket]\nBacklog=1"+install), idle("a.service", "[Service]\n"+works))},
	{"error unit-refused", "a.path", "", of(unit("a.path", "[Path]\nMakeDirectory=yes"+install), idle("a.service", "[Service]\n"+works))},
	{"error unit-refused", "var-a.mount", "", of(unit("var-a.mount", "[Mount]\nWhere=/var/a"+install))},
	{"error unit-mount-name", "var-a-b.mount", "Where", of(unit("var-a-b.mount", "[Mount]\nWhat=tmpfs\nWhere=/var/a-b"+install))},
	{"error unit-unknown-key", "ExecStratPre", "", of(service("ExecStratPre=/usr/bin/true", works))},
	{"error unit-unknown-key", "restart", "", of(service("restart=always", works))},
	{"error unit-unknown-key", "After", "", of(service("After=network.target", works))},
	{"error unit-unknown-key", "[Servce]", "", of(service(works, "[Servce]", "Nice=1"))},
	{"warning unit-unknown-key", "StartLimitIntervalSec", "", of(service("StartLimitIntervalSec=0", works))},
	{"warning unit-unknown-key", "Frobnicate", "", of(service("Frobnicate=1", works))},
	{"error unit-bad-value", "Type=oneshoot", "", of(service("Type=oneshoot", works))},
	{"error unit-bad-value", "Restart=always # a", "", of(service("Restart=always # a", works))},
	{"error unit-bad-value", "RemainAfterExit=sure", "", of(service("RemainAfterExit=sure", works))},
	{"error unit-bad-value", "RestartSec=soon", "", of(service("RestartSec=soon", works))},
	{"error unit-bad-value", "EnvironmentFile=a.env", "", of(service("EnvironmentFile=a.env", works))},
	{"error unit-bad-value", "Environment=", "", of(service("Environment=A=b c", works))},
	{"error unit-bad-value", "Environment=", "", of(service("Environment=PROXY=http://a:p%40ss@proxy", works))},
	{"error unit-bad-value", "ExecStart=", "", of(service("ExecStart=/usr/bin/date +%F"))},
	{"error unit-missing", "b.service", "", of(ordered("a.service", "Requires=b.service", "multi-user.target"))},
	{"error program-missing", "/usr/bin/absent", "", of(service("ExecStart=/usr/bin/absent"))},
	{"error unit-cycle", "b.service", "After", of(ordered("a.service", "After=b.service", "multi-user.target"), ordered("b.service", "After=a.service", "multi-user.target"))},
	{"error unit-cycle", "a.service", "Before", of(ordered("a.service", "Before=sysinit.target", "sysinit.target"))},
	{"error unit-cycle", "a.service", "Before", of(ordered("a.service", "Before=local-fs.target", "multi-user.target"))},
	{"error unit-cycle", "a.service", "Before", of(ordered("a.service", "Before=basic.target", "multi-user.target"))},
	{"error unit-cycle", "var-a.mount", "After", of(service(works), unit("var-a.mount", "[Unit]\nAfter=a.service\n[Mount]\nWhat=tmpfs\nWhere=/var/a\n[Install]\nWantedBy=local-fs.target"))},
	{"error unit-cycle", "a.socket", "After", of(ordered("b.service", "", "multi-user.target"), idle("a.service", "[Service]\n"+works),
		unit("a.socket", "[Unit]\nAfter=b.service\n[Socket]\nListenStream=99\n[Install]\nWantedBy=sockets.target"))},

	sound(service("Type=oneshot", "Restart=on-failure", "RestartSec=1min 30s", "StartLimitInterval=0", works, works, "X-Site=1", `Environment="A=b c" D=e`)),
	sound(service("CPUQuota=50%", `ExecStart=/usr/bin/echo %n %%40 "5% more" ";" b`)),
	sound(service("RemainAfterExit=yes", "ExecStop=/usr/bin/true")),
	sound(service("ExecStart=/usr/bin/echo \\", "  'a | b' \\; \"c\\\"d\"")),
	sound(ordered("a.service", "After=multi-user.target", "multi-user.target")),
	sound(ordered("a.service", "DefaultDependencies=no\nBefore=local-fs.target", "sysinit.target")),
	sound(service(works), unit("var-a.mount", "[Unit]\nAfter=a.service\n[Mount]\nWhat=tmpfs\nWhere=/var/a\nOptions=nofail"+install)),
	sound(service(works), unit("var-a.mount", "[Unit]\nAfter=a.service\n[Mount]\nWhat=host:/a\nWhere=/var/a\nType=nfs"+install)),
	sound(ordered("b.service", "", "multi-user.target"), idle("a.service", "[Service]\n"+works), unit("a.timer", "[Unit]\nAfter=b.service\n[Timer]\nOnBootSec=1\n[Install]\nWantedBy=timers.target")),
}

func TestUnitsThatSystemdJudges(t *testing.T) { try(t, verifiable) }

func TestUnits(t *testing.T) {
	const needs, account = "error unit-missing-file", "error unit-missing-account"
	try(t, []example{
		{"error unit-second-execstart", "kubelet.service", "ExecStart", of(dropin("kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet"))},
		{"error unit-second-execstart", "getty@tty1.service", "ExecStart", of(dropin("getty@tty1.service", "[Service]\nExecStart=-/sbin/agetty -a core %I"))},
		{"error unit-second-execstart", "crio.service", "ExecStart", of(file("/etc/systemd/system/crio.service.d/a.conf", 0o644, "[Service]\nExecStart=/usr/bin/crio"))},
		{"error unit-refused", "crio.service", "ExecStart", of(dropin("crio.service", "[Service]\nExecStart="))},
		{"error unit-refused", "Image=", "path", of(file("/etc/containers/systemd/a.container", 0o644, "[Container]\nExec=x"))},
		{"error unit-syntax", "Nice", "", of(file("/etc/systemd/system/crio.service.d/a.conf", 0o644, "Nice=1"))},
		{"error unit-syntax", "override", "", of(file("/etc/systemd/system/crio.service.d/override", 0o644, "[Service]\nNice=1"))},
		{"error unit-syntax", "crio.service", "--lost", of(file("/etc/systemd/system/crio.service.d/a.conf", 0o644, "[Service]\nExecStartPre=true\n  --lost"))},
		{"error unit-shell-syntax", "a.service", "ExecStart", of(service("ExecStart=/usr/bin/echo 1 > /sys/a"))},
		{"error unit-shell-syntax", "a.service", "ExecStart", of(service("ExecStart=${BIN} run"))},
		{needs, "/etc/a.env", "", of(dropin("kubelet.service", "[Service]\nEnvironmentFile=/etc/a.env"))},
		{needs, "/etc/a.env", "", of(service("ExecStart=podman run --env-file /etc/a.env image"))},
		{needs, "/etc/a.env", "", of(file("/etc/containers/systemd/a.container", 0o644, "[Container]\nImage=x\nEnvironmentFile=/etc/a.env"+install))},
		{needs, "/etc/b.env", "%i", of(idle("a@.service", "[Service]\nEnvironmentFile=/etc/%i.env\n"+works+install), piece{"units", "name: a@b.service\nenabled: true"})},
		{needs, "/opt/a", "", of(service("WorkingDirectory=/opt/a", works))},
		{"warning unit-missing-file", "/var/lib/a", "", of(service("ExecStart=podman run -v /var/lib/a:/a:z image"))},
		{"warning unit-missing-file", "/run/a.env", "EnvironmentFile", of(service("EnvironmentFile=/run/a.env", "ExecStartPre=sh -c 'echo A=b >/run/a.env'", works))},
		{account, "staff", "", of(service("Group=staff", works))},
		{account, "staff", "", of(service("SupplementaryGroups=dialout staff", works))},
		{account, "app", "", of(dropin("chronyd.service", "[Service]\nUser=app"))},
		{"error unit-missing", "multiuser.target", "", of(ordered("a.service", "", "multiuser.target"))},
		{"error unit-missing", "a.service", "a.timer", of(unit("a.timer", "[Timer]\nOnBootSec=1"+install))},
		{"error unit-missing", "firewalld.service", "", of(piece{"units", "name: firewalld.service\nenabled: true"})},
		{"error unit-missing", "b.service", "path", of(piece{"links", "path: /etc/systemd/system/multi-user.target.wants/b.service\ntarget: ../b.service"})},
		{"warning unit-missing", "kublet.service", "", of(dropin("kublet.service", "[Service]\nNice=1"))},
		{"error unit-masked", "docker.service", "enabled", of(piece{"units", "name: docker.service\nenabled: true"})},
		{"error unit-masked", "docker.service", "", of(ordered("a.service", "Requires=docker.service", "multi-user.target"))},
		{"error unit-no-install", "a.service", "contents", of(unit("a.service", "[Service]\n"+works+"\n[Install]"))},
		{"error unit-no-install", "a.service", "", of(file("/etc/containers/systemd/a.container", 0o644, "[Container]\nImage=x"), piece{"units", "name: a.service\nenabled: true"})},
		{"warning unit-no-install", "a.service", "contents", of(unit("a.service", "[Service]\n"+works), unit("a.timer", "[Timer]\nOnBootSec=1"+install))},
		{"warning unit-not-enabled", "a.service", "", of(idle("a.service", "[Service]\n"+works+install))},
		{"error unit-cycle", "kubelet.service", "=", of(ordered("a.service", "After=multi-user.target\nBefore=kubelet.service", "multi-user.target"))},
		{"error unit-cycle", "a.service", "=", of(ordered("a.service", "After=network-online.target\nBefore=NetworkManager.service", "multi-user.target"))},
		{"error unit-cycle", "var-a.mount", "After", of(unit("var-a.mount", "[Unit]\nAfter=network-online.target\n[Mount]\nWhat=/dev/vdb\nWhere=/var/a"+install))},

		sound(dropin("sshd.service", "[Service]\nExecStart=\nExecStart=/usr/sbin/sshd -D"), dropin("fstrim.service", "[Service]\nExecStart=/usr/bin/true")),
		sound(piece{"units", "name: docker.socket\nenabled: true\nmask: false"}, piece{"units", "name: serial-getty@ttyS1.service\nenabled: true"}, piece{"units", "name: gone.service\nmask: true"}),
		sound(service("EnvironmentFile=-/etc/a.env", "EnvironmentFile=/etc/os-release", "EnvironmentFile=/run/metadata/afterburn", "WorkingDirectory=/home/core", works)),
		sound(service("EnvironmentFile=/etc/a.env", works), unit("b.service", "[Service]\nExecStart=sh -c 'echo A=b | tee /etc/a.env'"+install)),
		sound(service("DynamicUser=yes", "User=app", "StateDirectory=a", "WorkingDirectory=/var/lib/a", works)),
		sound(file("/etc/sysusers.d/a.conf", 0o644, "u app -"), service("User=app", "Group=4711", works)),
		sound(file("/etc/tmpfiles.d/a.conf", 0o644, "d /var/lib/a"), service("ExecStart=podman run -v /var/lib/a:/a:z image")),
		sound(ordered("a.service", "Wants=absent.service\nAfter=absent.service network-online.target\nBefore=kubelet.service", "default.target")),
	})
}
