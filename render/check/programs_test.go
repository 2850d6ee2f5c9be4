package check_test

import "testing"

func TestPrograms(t *testing.T) {
	const missing, python, script = "error program-missing", "error no-python", "#!/bin/bash\necho"
	try(t, []example{
		{missing, "/usr/bin/absent", "", of(service("ExecStartPre=/usr/bin/absent", "ExecStart=/usr/bin/true"))},
		{missing, "wget", "", of(service("ExecStart=/usr/bin/true", "ExecStopPost=wget x"))},
		{missing, "wget", "", of(service("ExecStart=/usr/bin/env -u X A=b \\", "  timeout -s 9 5 \\", "  wget x"))},
		{missing, "wget", "", of(service(`ExecStart=/bin/sh -ec 'sudo -u core nice -n 1 wget x'`))},
		{missing, "wget", "", of(service(`ExecStart=/usr/bin/su core -c 'wget x'`))},
		{missing, "wget", "", of(service(`ExecStart=/usr/bin/flock /run/l -c 'wget x'`))},
		{missing, "wget", "", of(dropin("kubelet.service", "[Service]\nExecStartPre=/usr/bin/wget x"))},
		{missing, "wget", "", of(dropin("sshd.service", "[Service]\nExecStartPre=/usr/bin/wget x"))},
		{missing, "wget", "", of(unit("a.timer", "[Timer]\nOnCalendar=daily\n[Install]\nWantedBy=timers.target"), idle("a.service", "[Service]\nExecStart=/usr/bin/wget x"))},
		{missing, "wget", "", of(unit("a.socket", "[Socket]\nListenStream=99\nAccept=yes\n[Install]\nWantedBy=sockets.target"), idle("a@.service", "[Service]\nExecStart=/usr/bin/wget x"))},
		{missing, "wget", "", of(idle("a@.service", "[Service]\nExecStart=/usr/bin/wget %i"+install), piece{"units", "name: a@b.service\nenabled: true"})},
		{missing, "wget", "", of(file("/etc/containers/systemd/a.container", 0o644, "[Container]\nImage=x\n[Service]\nExecStartPre=/usr/bin/wget x"+install))},
		{missing, "wget", "", of(file("/etc/systemd/system/a.service", 0o644, "[Service]\nExecStart=/usr/bin/wget x"),
			piece{"links", "path: /etc/systemd/system/multi-user.target.wants/a.service\ntarget: ../a.service"})},
		{missing, "/etc/absent.sh", "", of(service("ExecStart=/usr/bin/bash -x /etc/absent.sh"))},
		{missing, "/opt/bin/a", "ExecStart", of(piece{"links", "path: /opt/bin/a\ntarget: /opt/gone"}, service("ExecStart=/opt/bin/a"))},
		{missing, "unzip", "", running("f() {\n  x=$(unzip -l a | wc -l)\n}\nf")},
		{missing, "/usr/bin/wget", "$GET", running("GET=/usr/bin/wget\nif [ ! -f /etc/done ]; then\n\"$GET\" x || exit 1\nfi")},
		{missing, "/etc/site/lib.sh", "", running(". /etc/site/lib.sh")},
		{missing, "wget", "", append(running("source /etc/lib.sh"), file("/etc/lib.sh", 0o644, "true\n/usr/bin/wget x"))},
		{missing, "/usr/bin/perl", "", of(file("/usr/local/bin/a", 0o755, "#!/usr/bin/perl\n1"))},
		{missing, "/bin/zsh", "", of(piece{"users", "name: ops\nshell: /bin/zsh"})},
		{missing, "wget", "", of(service("ExecStart=/usr/local/bin/a"), piece{"files", "path: /usr/local/bin/a\nmode: 0755\ncontents: {inline: \"#!/bin/sh\\n\"}\nappend:\n  - inline: |\n      true\n      wget x"})},
		{missing, "wget", "source", of(service("ExecStart=/usr/local/bin/a"), piece{"files", "path: /usr/local/bin/a\nmode: 0755\ncontents:\n  source: data:,%23!%2Fbin%2Fsh%0Awget%20x%0A"})},
		{"warning program-missing", "wget", "", of(idle("a.service", "[Service]\nExecStart=/usr/bin/wget x"))},
		{"warning program-missing", "wget", "", of(file("/usr/local/bin/a", 0o755, "#!/bin/sh\nwget x"))},
		{python, "python3", "", of(file("/opt/bin/a", 0o755, "#!/usr/bin/env python3\npass"), service("ExecStart=/opt/bin/a"))},
		{python, "/usr/bin/python3", "", of(service("ExecStart=/usr/bin/python3 -m http.server"))},
		{python, "platform-python", "", of(service("ExecStart=/usr/libexec/platform-python x"))},
		{python, "ansible-pull", "", running("exec ansible-pull -U x")},
		{"error package-manager", "apt-get", "", running("apt-get install -y x")},
		{"warning package-manager", "apt-get", "", running("if grep -q Debian /etc/os-release; then\napt-get install x\nfi")},
		{"error program-not-on-path", "/opt/bin/tool", "ExecStart", of(file("/opt/bin/tool", 0o755, script), service("ExecStart=tool"))},
		{"error program-not-on-path", "/opt/bin/tool", "tool x", append(running("tool x"), file("/opt/bin/tool", 0o755, script))},
		{"error program-not-executable", "/opt/bin/tool", "0644", append(running("/opt/bin/tool"), file("/opt/bin/tool", 0o644, script))},
		{"error program-not-executable", "/opt/bin/a", "path", of(piece{"files", "path: /opt/bin/a\ncontents: {source: 'https://example.com/a'}"}, service("ExecStart=/var/opt/bin/a"))},
		{"error program-not-executable", "core", "0700", of(file("/opt/bin/a", 0o700, script), service("User=core", "ExecStart=/opt/bin/a"))},
		{"error script-no-shebang", "/opt/bin/a", "echo", of(file("/opt/bin/a", 0o755, "echo"), service("ExecStart=/opt/bin/a"))},
		{"error script-crlf", "/etc/a.sh", "inline", of(piece{"files", "path: /etc/a.sh\ncontents: {inline: \"true\\r\\ntrue\\r\\n\"}"}, service("ExecStart=/usr/bin/bash /etc/a.sh"))},

		sound(service("ExecStartPre=-/usr/bin/wget x", "ExecStart=/usr/sbin/sysctl -p", "ExecStop=crictl ps")),
		sound(service("ExecStart=/usr/bin/podman run --rm image python3 -c 'import pip'")),
		sound(service("ExecStartPre=/usr/bin/curl -fLo /opt/bin/a https://example.com/a", "ExecStart=/opt/bin/a")),
		sound(service("ExecStartPre=/usr/bin/tar -C /usr/local -xf /dev/null", "ExecStart=tool")),
		sound(file("/opt/bin/a", 0o644, script), service("ExecStartPre=/usr/bin/chmod +x /opt/bin/a", "ExecStart=/opt/bin/a")),
		sound(file("/opt/bin/a", 0o700, script), service("User=core", "ExecStart=+/opt/bin/a")),
		sound(file("/opt/a/run", 0o755, script), piece{"links", "path: /usr/local/bin/a\ntarget: ../../opt/a/run"}, service("ExecStart=a")),
		sound(file("/opt/bin/tool", 0o755, script), service("Environment=PATH=/opt/bin:/usr/bin", "ExecStart=/bin/sh -c tool")),
		sound(unit("a.service", "[Unit]\nConditionFileIsExecutable=/opt/bin/a\n[Service]\nExecStart=/opt/bin/a"+install)),
		sound(file("/etc/a/bin/run", 0o755, "#!/usr/bin/python3\npass"), service("ExecStart=/usr/bin/podman run -v /etc/a:/a:ro,z image /a/bin/run")),
		sound(append(running("export PATH=$PATH:/opt/bin\ntool"), file("/opt/bin/tool", 0o755, script))...),
		sound(running("if command -v wget >/dev/null; then wget x; else curl x; fi\nhtop || true\n[[ -x /opt/a ]] && /opt/a")...),
		sound(running("wget() { curl \"$@\"; }\nwget x\necho pip install x # python3\ncat <<E\napt-get install x\nE\n\"$1\" x\ncommand ls\nexec 3>&1")...),
	})
}

func TestPackagesAndReboots(t *testing.T) {
	try(t, []example{
		{"error package-manager", "dnf", "", running("sudo dnf -y install htop")},
		{"error package-manager", "yum", "", of(service("ExecStart=/usr/bin/yum install -y htop"))},
		{"error package-manager", "rpm", "", running("rpm -ivh /var/a.rpm")},
		{"error layering", "rpm-ostree install", "", running("rpm-ostree install -A htop\nhtop")},
		{"error layering", "bootc switch", "", of(service("ExecStart=bootc switch example.com/os"))},
		{"error kernel-arguments", "nosmt", "", running("rpm-ostree kargs --append=nosmt")},
		{"error reboot", "systemctl --no-block reboot", "", running("systemctl --no-block reboot")},
		{"error reboot", "shutdown -r", "", of(service("ExecStart=/usr/bin/true", "ExecStartPost=/sbin/shutdown -r now"))},
		{"error reboot", "a.service", "SuccessAction", of(unit("a.service", "[Unit]\nSuccessAction=reboot\n[Service]\nExecStart=true"+install))},
		{"warning kernel-arguments", "quiet", "", of(piece{"should_not_exist", "quiet"})},
		{"warning zincati", "zincati.service", "", of(piece{"units", "name: zincati.service\nmask: false"})},
		{"error zincati", "zincati.service", "enabled = true", of(piece{"units", "name: zincati.service\nmask: false"}, file("/etc/zincati/config.d/99-on.toml", 0o644, "[updates]\nenabled = true"))},
		{"warning zincati", "99-on.toml", "[updates]", of(file("/etc/zincati/config.d/99-on.toml", 0o644, "[updates]\nenabled = true"))},
		{"error unit-masked", "zincati.service", "enabled", of(piece{"units", "name: zincati.service\nenabled: true"})},
		{"warning zincati", "55-when.toml", "[updates]", of(file("/etc/zincati/config.d/55-when.toml", 0o644, "[updates]\nstrategy = 'immediate'"))},
		sound(running("rpm -qi bash\nrpm-ostree status\nrpm-ostree kargs\nrpm-ostree upgrade --check\ndnf list\nsystemctl restart sshd")...),
		sound(unit("a.timer", "[Timer]\nOnCalendar=weekly\n[Install]\nWantedBy=timers.target"), idle("a.service", "[Service]\nExecStart=systemctl reboot")),
	})
}

func TestSELinux(t *testing.T) {
	const script, label, relabel = "#!/bin/bash\necho", "error selinux-label", "error selinux-relabel"
	try(t, []example{
		{"warning selinux-off", "/etc/selinux/config", "permissive", of(file("/etc/selinux/config", 0o644, "# SELINUX=disabled\nSELINUX=permissive", "overwrite: true"))},
		{"error selinux-off", "/etc/selinux/config", "disabled", of(piece{"files", "path: /etc/selinux/config\nappend: [{inline: SELINUX=disabled}]"})},
		{"error selinux-off", "/etc/selinux/config", "", running("sed -i s/=enforcing/=disabled/ /etc/selinux/config")},
		{"warning selinux-off", "setenforce", "", of(service("ExecStart=/usr/sbin/setenforce 0"))},
		{label, "/home/core/a", "ExecStart", of(file("/home/core/a", 0o755, script), service("ExecStart=/home/core/a"))},
		{label, "/var/lib/site/a", "ExecStartPre", of(file("/var/lib/site/a", 0o755, script), service("ExecStartPre=/var/lib/site/a", "ExecStart=true"))},
		{label, "/usr/local/bin/a", "ExecStart", of(file("/root/a", 0o755, script), piece{"links", "path: /usr/local/bin/a\ntarget: /root/a"}, service("ExecStart=/usr/local/bin/a"))},
		{label, "/home/core/a.env", "EnvironmentFile", of(file("/home/core/a.env", 0o644, "A=b"), service("EnvironmentFile=/home/core/a.env", "ExecStart=true"))},
		{"warning selinux-label", "/srv/www", "ExecStart", of(file("/srv/www/index.html", 0o644, "x"), service("ExecStart=podman run -v /srv/www:/www:ro image"))},
		{relabel, "/etc", "", of(service("ExecStart=podman run --volume=/etc:/host:ro,Z image"))},
		{relabel, "/home", "", running("docker run \\\n  -v /home:/home:z image")},
		{relabel, "/var/log", "", of(service("ExecStart=podman run --mount type=bind,src=/var/log,dst=/l,relabel=shared image"))},
		{relabel, "/usr/share", "", of(file("/etc/containers/systemd/a.container", 0o644, "[Container]\nImage=x\nVolume=/usr/share:/s:z"+install))},
		sound(file("/srv/a", 0o755, script), service("ExecStart=/usr/bin/bash /srv/a")),
		sound(file("/srv/a", 0o755, script), service("ExecStartPre=chcon -t bin_t /srv/a", "ExecStart=/srv/a")),
		sound(file("/opt/a/run", 0o755, script), file("/etc/a.sh", 0o755, script), service("ExecStartPre=/etc/a.sh", "ExecStart=/opt/a/run")),
		sound(file("/etc/a/a.conf", 0o644, "x"), service("ExecStart=podman run --privileged -v /etc/a:/a:z -v /var/log:/l -v data:/d:Z image")),
		sound(running("setenforce 1\nsed -i s/permissive/enforcing/ /etc/selinux/config")...),
	})
}
