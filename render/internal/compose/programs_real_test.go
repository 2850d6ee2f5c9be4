//go:build real

package compose_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// run returns what a command that must succeed prints on stdout.
func run(t *testing.T, stdin string, command ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s%s", command, err, out, &stderr, stdin)
	}
	return string(out)
}

// try returns all that a command prints, and whether it succeeded.
func try(t *testing.T, command ...string) (string, bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(out), err == nil
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// readByNmcli returns a keyfile's values as NetworkManager writes them back,
// which is without whatever it did not understand.
func readByNmcli(t *testing.T, keyfile string) map[string]string {
	t.Helper()
	values := parseINI(t, run(t, keyfile, "nmcli", "--offline", "connection", "modify", "connection.zone", ""))
	// It folds the gateway into the first address.
	for _, family := range []string{"ipv4", "ipv6"} {
		if address, gateway, ok := strings.Cut(values[family+".address1"], ","); ok {
			values[family+".address1"], values[family+".gateway"] = address, gateway
		}
	}
	for key := range parseINI(t, keyfile) {
		if values[key] == "" {
			t.Errorf("NetworkManager drops %s from:\n%s", key, keyfile)
		}
	}
	return values
}

func TestRealKeyfiles(t *testing.T) {
	checkKeyfileCases(t, readByNmcli)
	for _, cluster := range append(documented(t), bridgeCluster) {
		for _, n := range render(t, cluster) {
			for _, keyfile := range keyfilesOf(t, n) {
				readByNmcli(t, keyfile)
			}
		}
	}
}

func TestRealBondOptions(t *testing.T) {
	for mode, options := range map[string]string{
		"802.3ad": "ad_select: count, lacp_rate: 1, min_links: 2, " +
			"xmit_hash_policy: vlan+srcmac, updelay: 200, downdelay: 200",
		"active-backup": "fail_over_mac: follow, num_grat_arp: 255, primary: " +
			"a, primary_reselect: better, all_slaves_active: 1, resend_igmp: 3",
		"balance-rr":  "packets_per_slave: 2, arp_interval: 100, arp_ip_target: 192.0.2.1, arp_validate: filter_backup",
		"balance-tlb": "tlb_dynamic_lb: 1",
		"balance-alb": "miimon: 50",
		"balance-xor": "miimon: 0",
		"broadcast":   "arp_interval: 0",
	} {
		n := render(t,
			"nodes: [{name: b1, role: bastion, network: {bond: {members: [a], mode: "+mode+", options: {"+options+"}}}}]")["b1"]
		if got := readByNmcli(t, keyfilesOf(t, n)["main"])["bond.mode"]; got != mode {
			t.Errorf("the mode is %q, want %s", got, mode)
		}
	}
}

// containerd 2 moves each setting of the older format to a new place, and drops one that it does not know.
func TestRealContainerdConfig(t *testing.T) {
	root := render(t, containerdCluster)["master"].Tree(t)
	config := parseTOML[map[string]any](t, run(t, "", "containerd", "--config", root+containerdFile, "config", "dump"))
	for path, want := range map[string]string{
		"images/pinned_images/sandbox": pause, "images/registry/config_path": "/etc/containerd/certs.d",
		"runtime/enable_selinux": "true", "runtime/cni/bin_dirs": "[/opt/cni/bin]", "runtime/cni/conf_dir": "/etc/cni/net.d",
		"runtime/containerd/runtimes/runc/runtime_type":          "io.containerd.runc.v2",
		"runtime/containerd/runtimes/runc/options/SystemdCgroup": "true",
	} {
		got := config["plugins"]
		for key := range strings.SplitSeq("io.containerd.cri.v1."+path, "/") {
			table, _ := got.(map[string]any)
			got = table[key]
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s is %v, want %s", path, got, want)
		}
	}
}

// The registry and the first mirror are empty, so only the second mirror's prefix has the image.
func TestRealMirrors(t *testing.T) {
	serve := func() string {
		server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	origin, mirror := serve(), serve()
	image, err := random.Image(16, 1)
	if err != nil {
		t.Fatal(err)
	}
	tag, err := name.NewTag(mirror + "/cache/site/app:1")
	if err != nil {
		t.Fatal(err)
	}
	if err := remote.Write(tag, image); err != nil {
		t.Fatal(err)
	}
	want, _ := image.RawManifest()
	root := render(t, containerdCluster+"\nregistryMirrors: {\""+origin+
		`": ["http://`+mirror+`", "http://`+mirror+`/cache"]}`)["master"].Tree(t)
	reference := origin + "/site/app:1"
	for _, command := range [][]string{
		{"skopeo", "--registries-conf", root + registriesFile, "inspect", "--raw", "docker://" + reference},
		{"ctr", "content", "fetch-object", "--hosts-dir", root + "/etc/containerd/certs.d", reference},
	} {
		if got := run(t, "", command...); got != string(want) {
			t.Errorf("%s fetched %s", command[0], got)
		}
	}
}

func TestRealHostFiles(t *testing.T) {
	n := everyKind(t, "crio")["w1"]
	root := n.Tree(t)
	wantLines(t, run(t, "", "chronyd", "-p", "-f", root+"/etc/chrony.conf"),
		"server ntp.example.com iburst", "server 192.0.2.123 iburst", "makestep 1.0 3")

	public := strings.Fields(run(t, "", "ssh-keygen", "-y", "-f", root+hostKeyFile))[1]
	if !strings.Contains(n.Text(t, hostKeyFile+".pub"), public) {
		t.Errorf("ssh-keygen derives %s", public)
	}
	// As root, sshd would want the user and the folder that its package makes.
	run(t, "", "unshare", "--map-user=65534", "sshd", "-t", "-f", os.DevNull, "-h", root+hostKeyFile)
}

// unitTree is a node's tree with the OS's targets, and the only programs that its units may name.
func unitTree(t *testing.T, root string) {
	for _, program := range strings.Fields(
		"bin/bash bin/cp bin/kill bin/kubelet bin/crio bin/containerd sbin/nft sbin/setsebool sbin/keepalived") {
		write(t, root+"/usr/"+program, "")
	}
	write(t, root+"/sbin/modprobe", "") // for containerd's own unit
	stock, _ := filepath.Glob("/lib/systemd/system/*.target")
	for _, path := range stock {
		write(t, root+"/usr"+path, read(t, path))
	}
	// scripts/tools.d/containerd.sh unpacks the package beside the folder of the program.
	containerd, err := exec.LookPath("containerd")
	if err != nil {
		t.Fatal(err)
	}
	const unit = "/usr/lib/systemd/system/containerd.service"
	write(t, root+unit, read(t, filepath.Dir(containerd)+"/../containerd"+unit))
	write(t, root+"/usr/lib/systemd/system/NetworkManager.service",
		"[Unit]\nAfter=network-pre.target\nBefore=network.target\nWants=network.target\n[Service]\nExecStart=/usr/bin/bash\n")
	run(t, "", "chmod", "-R", "a-x+X", root+"/usr/lib")
	run(t, "", "systemctl", "--root", root, "add-wants", "multi-user.target", "NetworkManager.service")
}

func TestRealUnits(t *testing.T) {
	for _, runtime := range runtimes {
		nodes := everyKind(t, runtime)
		nodes["lone"] = render(t, "kubernetes: {runtime: "+runtime+"}")["master"]
		for _, name := range []string{"lone", "m1", "w1", "pool"} {
			t.Run(runtime+"/"+name, func(t *testing.T) {
				root := nodes[name].Tree(t)
				unitTree(t, root)
				verify := []string{"systemd-analyze", "verify", "--man=no",
					"--generators=no", "--root", root, "multi-user.target"}
				for _, unit := range nodes[name].Config.Systemd.Units {
					enabled := unit.Enabled != nil && *unit.Enabled
					if enabled {
						run(t, "", "systemctl", "--root", root, "enable", unit.Name)
					}
					if enabled || unit.Contents != nil {
						verify = append(verify, unit.Name)
					}
				}
				if out, ok := try(t, verify...); !ok || out != "" {
					t.Fatalf("systemd-analyze:\n%s", out)
				}
				write(t, root+"/etc/systemd/system/kubelet.service.d/cycle.conf", "[Unit]\nBefore=imgforge-payload.service\n")
				if out, _ := try(t, verify...); !strings.Contains(out, "cycle") || !strings.Contains(out, "ordering") {
					t.Errorf("a planted cycle goes unnoticed:\n%s", out)
				}
			})
		}
	}
}
