//go:build real && linux

package compose_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render/nodetest"
)

// vipLab has the masters m1 to m3, each with a stand-in API server, and a client.
type vipLab struct {
	lab
	prefix, bits, pods string
	vip                string
	stopAPI, stopVRRP  map[string]func()
}

// m1 has the highest address, so it would win every tie in VRRP, unheard by the masters that it does not know.
var vipHosts = map[string]string{"m1": "13", "m2": "12", "m3": "11"}

func newVIPLab(t *testing.T, family string) *vipLab {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root: where keepalived may not call setgroups, it passes its check without running it")
	}
	l := &vipLab{lab: newLab(t), prefix: "192.0.2.", bits: "/24", pods: "10.244.0.0/16"}
	if family == "ipv6" {
		l.prefix, l.bits, l.pods = "2001:db8::", "/64", "fd00:244::/56"
	}
	l.vip, l.stopAPI, l.stopVRRP = l.prefix+"10", map[string]func(){}, map[string]func(){}
	l.machine("client", l.prefix+"99"+l.bits)
	for name, host := range vipHosts {
		l.machine(name, l.prefix+host+l.bits)
		l.stopAPI[name] = l.serve(name)
	}
	for name := range vipHosts {
		eventually(t, "the address", func() bool { return l.ip("-n %s address show tentative", name) == "" })
	}
	return l
}

// inBothFamilies runs a test in a lab of each IP family.
func inBothFamilies(t *testing.T, test func(*testing.T, *vipLab)) {
	for _, family := range []string{"ipv4", "ipv6"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			test(t, newVIPLab(t, family))
		})
	}
}

// render takes further keys of `kubernetes`, each followed by a comma.
func (l *vipLab) render(settings string, masters ...string) map[string]*nodetest.Node {
	cluster := fmt.Sprintf("kubernetes: {%s endpoint: %q, vip: true, podCIDR: %q}\nnodes:\n", settings, l.vip, l.pods)
	for _, name := range masters {
		cluster += fmt.Sprintf("- {name: %s, role: master, address: %q}\n", name, l.prefix+vipHosts[name]+l.bits)
	}
	return render(l.t, cluster)
}

// restart does what keepalived.service does at a boot, or for `apply`.
func (l *vipLab) restart(name string, n *nodetest.Node) {
	root := n.Tree(l.t)
	wait := slices.Concat([]string{"env"}, strings.Fields(n.Text(l.t, vipEnvironment)),
		[]string{"bash", root + "/etc/imgforge/vip-wait.sh"})
	l.restartBehind(wait, name, root)
}

// restartAsReleased starts keepalived at once, with the first release's config for a lone master.
func (l *vipLab) restartAsReleased(name string) {
	root := l.render("", name)[name].Tree(l.t)
	write(l.t, root+keepalivedFile, read(l.t, "testdata/multicast-keepalived.conf"))
	l.restartBehind(nil, name, root)
}

func (l *vipLab) restartBehind(wrapper []string, name, root string) {
	config := root + keepalivedFile
	run(l.t, "", l.in(name, "bash", root+"/etc/imgforge/vip-interface.sh",
		l.prefix+vipHosts[name], root+"/etc/keepalived/interface.conf")...)
	write(l.t, config, strings.ReplaceAll(read(l.t, config), "/etc/keepalived/", root+"/etc/keepalived/"))
	run(l.t, "", l.in(name, "keepalived", "--config-test", "--use-file", config)...)
	if l.stopVRRP[name] != nil {
		l.stopVRRP[name]()
	}
	l.stopVRRP[name] = l.start(name, append(wrapper, "keepalived", "--dont-fork", "--vrrp", "--log-console", "--no-syslog",
		"--use-file", config, "--pid", root+"/pid", "--vrrp_pid", root+"/vrrp.pid")...)
}

func (l *vipLab) holders() (names []string) {
	for _, name := range []string{"m1", "m2", "m3"} {
		if l.ip("-n %s address show to %s", name, l.vip) != "" {
			names = append(names, name)
		}
	}
	return names
}

// longerThanAnElection is how long a state must last to count. A backup takes over after under four seconds.
const longerThanAnElection = 7 * time.Second

// settled waits for one lasting holder other than the given master. Backups time
// out together, so several may hold the address for a moment.
func (l *vipLab) settled(not string) (holder string) {
	l.t.Helper()
	var since time.Time
	eventually(l.t, "one holder of the address", func() bool {
		now := l.holders()
		if len(now) != 1 || now[0] == not {
			holder = ""
		} else if now[0] != holder {
			holder, since = now[0], time.Now()
		}
		return holder != "" && time.Since(since) > longerThanAnElection
	})
	l.clientReaches(holder)
	return holder
}

// clientReaches waits until the client sends to the given master. Its cache never
// expires, as a router's hardly does, so only a gratuitous ARP can change it.
func (l *vipLab) clientReaches(name string) {
	l.t.Helper()
	l.ip("-n client ntable change name arp_cache dev eth0 base_reachable 3600000")
	l.ip("-n client ntable change name ndisc_cache dev eth0 base_reachable 3600000")
	mac := strings.Fields(l.ip("-n %s -brief link show dev eth0", name))[2]
	eventually(l.t, "the client to reach "+name, func() bool {
		_, answered := try(l.t, l.in("client", "ping", "-c", "1", "-w", "1", l.vip)...)
		return answered && strings.Contains(l.ip("-n client neighbour show to %s", l.vip), mac)
	})
}

// keeps fails if the address leaves its holder, or gets another. Without a holder, nobody may take it.
func (l *vipLab) keeps(holder ...string) {
	l.t.Helper()
	for start := time.Now(); time.Since(start) < longerThanAnElection; time.Sleep(200 * time.Millisecond) {
		now := l.holders()
		if !slices.Equal(now, holder) {
			l.t.Fatalf("the address is on %v, want only on %s", now, holder)
		}
	}
}

// awaitKeepalived returns once a master's keepalived has its socket, and so has stopped standing by.
func (l *vipLab) awaitKeepalived(name string) {
	l.t.Helper()
	eventually(l.t, "keepalived on "+name, func() bool {
		return strings.Contains(run(l.t, "", l.in(name, "cat", "/proc/net/raw", "/proc/net/raw6")...), ":0070 ") // protocol 112
	})
}

func TestRealVIPFailsOver(t *testing.T) {
	t.Parallel()
	inBothFamilies(t, func(t *testing.T, l *vipLab) {
		nodes := l.render("", "m1", "m2", "m3")
		for name := range vipHosts {
			l.restart(name, nodes[name])
		}
		first := l.settled("")
		l.stopAPI[first]()
		second := l.settled(first)

		// A master that comes back is ready to take over, but does not.
		l.serve(first)
		l.restart(first, nodes[first])
		l.awaitKeepalived(first)
		l.keeps(second)
	})
}

func TestRealVIPHasOneHolderWhileTheClusterGrows(t *testing.T) {
	t.Parallel()
	grow := func(t *testing.T, l *vipLab) {
		l.settled("")
		grown := l.render("", "m1", "m2", "m3")
		l.restart("m2", grown["m2"])
		l.restart("m3", grown["m3"])
		l.keeps("m1")

		l.restart("m1", grown["m1"])
		holder := l.settled("")
		for name := range vipHosts {
			l.awaitKeepalived(name)
		}
		l.stopAPI[holder]()
		l.settled(holder)
	}
	inBothFamilies(t, func(t *testing.T, l *vipLab) {
		l.restart("m1", l.render("", "m1")["m1"])
		grow(t, l)
	})
	t.Run("from the first release", func(t *testing.T) {
		t.Parallel()
		l := newVIPLab(t, "ipv4")
		l.restartAsReleased("m1")
		grow(t, l)
	})
	t.Run("behind a firewall that drops pings", func(t *testing.T) {
		t.Parallel()
		l := newVIPLab(t, "ipv4")
		const firewall = `table ip firewall {
			chain input { type filter hook input priority 0; ip saddr != 192.0.2.99 icmp type echo-request drop; }
		}`
		run(t, firewall, l.in("m1", "nft", "--file", "-")...)
		l.restart("m1", l.render("", "m1")["m1"])
		grow(t, l)
	})
}

// A blank master waits to join, and has no API server until it has.
func TestRealVIPNeverGoesToABlankMaster(t *testing.T) {
	t.Parallel()
	inBothFamilies(t, func(t *testing.T, l *vipLab) {
		l.stopAPI["m2"]()
		nodes := l.render("", "m1", "m2", "m3")
		l.restart("m2", nodes["m2"])
		l.awaitKeepalived("m2")
		l.keeps()

		// Its priority is above that of a master that knows no other.
		l.restart("m1", l.render("", "m1")["m1"])
		l.settled("")
		l.keeps("m1")
	})
}

// m1 fails and comes back before `apply` has told it of m2 and m3.
func TestRealVIPFailsOverWhileTheClusterGrows(t *testing.T) {
	t.Parallel()
	inBothFamilies(t, func(t *testing.T, l *vipLab) {
		l.restart("m1", l.render("", "m1")["m1"])
		l.settled("")
		grown := l.render("", "m1", "m2", "m3")
		l.restart("m2", grown["m2"])
		l.restart("m3", grown["m3"])
		l.ip("link set dev to-m1 nomaster")
		eventually(t, "a second holder beyond the partition", func() bool { return len(l.holders()) > 1 })
		l.ip("link set dev to-m1 master switch")
		l.settled("m1")
	})
	// This m1 hears no unicast, so the address has two holders until it is restarted.
	t.Run("from the first release", func(t *testing.T) {
		t.Parallel()
		l := newVIPLab(t, "ipv4")
		grown := l.render("", "m1", "m2", "m3")
		l.restart("m2", grown["m2"])
		l.settled("")
		l.restartAsReleased("m1")
		eventually(t, "two holders", func() bool { return len(l.holders()) == 2 })
		l.restart("m1", grown["m1"])
		l.settled("m1")
	})
}

func TestRealVIPHasOneHolderWhileItsIDChanges(t *testing.T) {
	t.Parallel()
	l := newVIPLab(t, "ipv4")
	before, after := l.render("", "m1", "m2", "m3"), l.render("virtualRouterID: 77,", "m1", "m2", "m3")
	l.restart("m1", before["m1"])
	l.settled("")
	l.restart("m2", after["m2"])
	l.keeps("m1")
	l.restart("m1", after["m1"])
	l.settled("")
}

// So no other cluster or router can hear a lone master, whatever their IDs.
func TestRealLoneMasterSendsNoVRRP(t *testing.T) {
	t.Parallel()
	inBothFamilies(t, func(t *testing.T, l *vipLab) {
		const count = `table netdev watch {
			chain sent { type filter hook ingress device "to-m1" priority 0; meta l4proto 112 counter; }
		}`
		run(t, count, append(slices.Clone(l.enter), "nft", "--file", "-")...)
		silent := func() bool {
			return strings.Contains(run(t, "", append(slices.Clone(l.enter), "nft", "list", "ruleset")...), "counter packets 0 ")
		}
		l.restart("m1", l.render("", "m1")["m1"])
		l.settled("")
		if !silent() {
			t.Error("a lone master sent VRRP to the network")
		}
		l.restart("m1", l.render("", "m1", "m2", "m3")["m1"])
		eventually(t, "the counter to see a master with peers", func() bool { return !silent() })
	})
}

// `imgforge etcd members` asks each master with this request. Where VRRP is filtered, both say yes.
func TestRealMastersSayThatBothHoldTheVIP(t *testing.T) {
	t.Parallel()
	l := newVIPLab(t, "ipv4")
	script := read(t, "../../../cluster/etcd/requests.sh") + `request_holds "$1"`
	holds := func(name string) bool { return run(t, script, l.in(name, "bash", "-s", "--", l.vip)...) != "" }
	nodes := l.render("", "m1", "m2", "m3")
	l.restart("m1", nodes["m1"])
	l.settled("")
	l.restart("m2", nodes["m2"])
	l.awaitKeepalived("m2")
	if !holds("m1") || holds("m2") {
		t.Errorf("m1 holds it: %t; m2: %t", holds("m1"), holds("m2"))
	}
	run(t, "table ip firewall { chain input { type filter hook input priority 0; meta l4proto 112 drop; }; }",
		l.in("m2", "nft", "--file", "-")...)
	eventually(t, "two holders", func() bool { return holds("m1") && holds("m2") })
}

// A keepalived that was killed leaves the address behind, and the next must not wait for itself.
func TestRealVIPAfterACrash(t *testing.T) {
	t.Parallel()
	l := newVIPLab(t, "ipv4")
	l.ip("-n m1 address add %s/32 dev eth0", l.vip)
	l.restart("m1", l.render("", "m1", "m2", "m3")["m1"])
	l.awaitKeepalived("m1")
	l.settled("")
}
