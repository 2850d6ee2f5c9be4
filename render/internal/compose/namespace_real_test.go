//go:build real && linux

package compose_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// lab is a private user, mount and network namespace, with a switch and no way out.
type lab struct {
	t     *testing.T
	enter []string
}

func newLab(t *testing.T) lab {
	holder := exec.Command("sh", "-ec", "mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; echo; exec cat")
	holder.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},

		GidMappingsEnableSetgroups: os.Geteuid() == 0,
	}
	holder.Stderr = os.Stderr
	stdin, _ := holder.StdinPipe()
	stdout, _ := holder.StdoutPipe()
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stdin.Close(); holder.Wait() })
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatalf("no namespaces: %v", err)
	}
	l := lab{t, []string{"nsenter", "--target", strconv.Itoa(holder.Process.Pid),
		"--user", "--net", "--mount", "--uts", "--preserve-credentials",
		"env", "PATH=" + os.Getenv("PATH") + ":/usr/sbin"}}
	l.ip("link add name switch up type bridge")
	return l
}

// in returns a command that runs on a machine.
func (l lab) in(machine string, command ...string) []string {
	return slices.Concat(l.enter, []string{"ip", "netns", "exec", machine}, command)
}

func (l lab) ip(format string, args ...any) string {
	l.t.Helper()
	return run(l.t, "", slices.Concat(l.enter, []string{"ip"}, strings.Fields(fmt.Sprintf(format, args...)))...)
}

// machine adds a network namespace whose eth0 is on the switch.
func (l lab) machine(name string, addresses ...string) {
	l.ip("netns add %s", name)
	l.ip("link add name to-%s up master switch type veth peer name eth0 netns %[1]s", name)
	l.ip("-n %s link set dev lo up", name)
	l.ip("-n %s link set dev eth0 up", name)
	for _, address := range addresses {
		l.ip("-n %s address add %s dev eth0", name, address)
	}
}

// start runs a daemon until the test ends, or until the result is called.
func (l lab) start(machine string, command ...string) (stop func()) {
	command = l.in(machine, command...)
	var log strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, time.Second
	if err := cmd.Start(); err != nil {
		l.t.Fatal(err)
	}
	stop = func() { cmd.Process.Signal(syscall.SIGTERM); cmd.Wait() }
	l.t.Cleanup(func() {
		stop()
		if l.t.Failed() {
			l.t.Logf("%s:\n%s", machine, &log)
		}
	})
	return stop
}

// serve starts this test program as a server that answers with its client's address.
func (l lab) serve(machine string) (stop func()) {
	self, err := os.Executable()
	if err != nil {
		l.t.Fatal(err)
	}
	return l.start(machine, "env", serveVariable+"=1", self)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// addPod calls the first plugin of a node's conflist as a runtime would.
func (l lab) addPod(machine, conflist string) {
	var list struct {
		CNIVersion, Name string
		Plugins          []map[string]any
	}
	if err := json.Unmarshal([]byte(conflist), &list); err != nil {
		l.t.Fatal(err)
	}
	plugin := list.Plugins[0]
	plugin["cniVersion"], plugin["name"] = list.CNIVersion, list.Name+machine // the machines share /run
	config, _ := json.Marshal(plugin)
	l.ip("netns add pod-%s", machine)
	l.ip("-n pod-%s link set dev lo up", machine)
	run(l.t, string(config),
		l.in(machine, "env", "CNI_COMMAND=ADD", "CNI_CONTAINERID=pod", "CNI_IFNAME=eth0", "CNI_PATH=/usr/lib/cni",
			"CNI_NETNS=/run/netns/pod-"+machine, fmt.Sprint("/usr/lib/cni/", plugin["type"]))...)
}

// Pods see each other's own addresses, and the world sees their node's.
func TestRealBridge(t *testing.T) {
	l, nodes := newLab(t), render(t, bridgeCluster)
	for _, name := range []string{"m1", "w1"} {
		n := nodes[name]
		keyfile := readByNmcli(t, keyfilesOf(t, n)["main"])
		l.machine(name, keyfile["ipv4.address1"], keyfile["ipv6.address1"])
		for _, key := range []string{"ipv4.route1", "ipv6.route1"} {
			l.ip("-n %s route add %s", name, strings.Replace(keyfile[key], ",", " via ", 1))
		}
		for range 2 { // a restart of the unit must not double the rules
			run(t, n.Text(t, masqueradeFile), l.in(name, "nft", "--file", "-")...)
		}
		if rules := run(t, "", l.in(name, "nft", "list", "ruleset")...); strings.Count(rules, "masquerade") != 2 {
			t.Errorf("rules:\n%s", rules)
		}
		l.addPod(name, n.Text(t, conflistFile))
	}
	if link := l.ip("-n pod-w1 link show dev eth0"); !strings.Contains(link, "mtu 1400") {
		t.Errorf("the pod has %s", link)
	}
	l.machine("world", "192.0.2.1/24", "2001:db8::1/64")
	l.serve("world")
	l.serve("pod-m1")
	for server, want := range map[string]string{
		"10.244.11.2": "10.244.21.2", "[fd00:244:0:b::2]": "fd00:244:0:15::2",
		"192.0.2.1": "192.0.2.21", "[2001:db8::1]": "2001:db8::21",
	} {
		var got string
		eventually(t, server, func() (ok bool) {
			got, ok = try(t, l.in("pod-w1", "curl", "--silent", "--insecure",
				"--noproxy", "*", "--max-time", "2", "https://"+server+":6443/")...)
			return ok
		})
		if got != want {
			t.Errorf("%s sees the pod as %s, want %s", server, got, want)
		}
	}
}

const busAddress = "unix:path=/run/bus"

// networkManager starts NetworkManager on one machine of the lab, with the keyfiles and settings below root.
func (l lab) networkManager(machine, root string) {
	l.start(machine, "dbus-daemon", "--session", "--nofork", "--address", busAddress)
	eventually(l.t, "the bus", func() bool { _, ok := try(l.t, l.in(machine, "test", "-S", "/run/bus")...); return ok })
	const settings = "[main]\nplugins=keyfile\nrc-manager=unmanaged\n" +
		"systemd-resolved=false\nhostname-mode=none\nauth-polkit=false\n"
	config := write(l.t, root+"/NetworkManager.conf", settings+"[keyfile]\npath="+root+keyfileDir+"\n")
	// A read-only /sys tells it that there is no udev to wait for.
	l.start(machine, "sh", "-ec", `mount -o remount,bind,ro /sys; exec "$@"`, "sh", "env", "DBUS_SYSTEM_BUS_ADDRESS="+busAddress,
		"NetworkManager", "--debug", "--config", config, "--config-dir", root+"/etc/NetworkManager/conf.d")
}

// nmcli returns what that program prints, which is nothing of use until NetworkManager has started.
func (l lab) nmcli(machine, arguments string) string {
	output, _ := try(l.t,
		l.in(machine, append([]string{"env", "DBUS_SYSTEM_BUS_ADDRESS=" + busAddress, "LC_ALL=C", "nmcli"},
			strings.Fields(arguments)...)...)...)
	return output
}

// NetworkManager itself, on a bus of its own, gives each card the right profile.
func TestRealNetworkManager(t *testing.T) {
	root := render(t, `
nodes:
- name: m1
  role: master
  address: [192.0.2.11/24, "2001:db8::11/64"]
  network:
    gateway: [192.0.2.1, "2001:db8::1"]
    mtu: 1400
    routes: [{to: 203.0.113.0/24, via: 192.0.2.2, metric: 50}]
    interfaces: [{name: san, interface: eth0, address: 198.51.100.11/24, gateway: 198.51.100.1}]
`)["m1"].Tree(t)
	l := newLab(t)
	l.machine("m1")
	for _, card := range []string{"cali0", "eth1"} {
		l.ip("link add name to-%s up master switch type veth peer name %[1]s netns m1", card)
	}
	l.networkManager("m1", root)
	for _, want := range []string{
		"default via 192.0.2.1 dev eth1 proto static metric 10", "203.0.113.0/24 via 192.0.2.2 dev eth1 proto static metric 50",
		"default via 198.51.100.1 dev eth0 proto static metric 1000", "default via 2001:db8::1 dev eth1",
	} {
		eventually(t, want, func() bool { return strings.Contains(l.ip("-n m1 route show table all"), want) })
	}
	if route := l.ip("-n m1 route get 198.18.0.1"); !strings.Contains(route, "dev eth1 src 192.0.2.11") {
		t.Errorf("the default route is %s", route)
	}
	if link := l.ip("-n m1 link show dev eth1"); !strings.Contains(link, "mtu 1400") {
		t.Errorf("the main card is %s", link)
	}
	wantLines(t, l.nmcli("m1", "--get-values device,state device"), "cali0:unmanaged")
}
