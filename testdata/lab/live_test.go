//go:build lab

package lab_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/testdata/lab"
)

// looking is the part of TestLabApply for the commands that only read a cluster. It needs nodes that match the project.
func looking(t *testing.T, p pair) {
	login := " --ssh-key " + p.site.key.File
	p.imgforge(0, "render")
	p.logsIn(login)
	p.showsStatus(login)
	p.collectsWithoutSecrets(login)
	p.checksCertificatesInAClone(login)
}

// swappedAddress gives w1 the address of m1, which has another host key.
var swappedAddress = " --address w1=" + addressOf("m1")

func (p pair) logsIn(login string) {
	const binary = "\x00\xff\r\n~."
	p.write("input", binary)
	input, err := os.Open(filepath.Join(p.dir, "input"))
	must(p.t, err)
	defer input.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = input
	// Two goroutines copy the streams of ssh, so they cannot share a buffer as they do in project.watch.
	ssh := func(arguments string) string {
		var stdout, stderr strings.Builder
		status := cli.Run(p.t.Context(), strings.Fields("-C "+p.dir+" ssh w1"+login+arguments), &stdout, &stderr)
		return fmt.Sprintf("status %d, output <%s>, messages <%s>", status, &stdout, &stderr)
	}
	contains(p.t, ssh(" uname -n; cat; exit 7"), "status 7, output <w1\n"+binary+">, messages <>")
	contains(p.t, ssh(" -t tty"), "status 0, output </dev/pts/")
	contains(p.t, ssh(swappedAddress+" echo entered"), "status 255, output <>", "Host key verification failed")
}

// hasRow checks a row of a table, whose cells are regular expressions.
func (p pair) hasRow(table string, cells ...string) {
	p.t.Helper()
	if !regexp.MustCompile(`(?m)^` + strings.Join(cells, " +") + `$`).MatchString(table) {
		p.t.Errorf("want the row %q in:\n%s", cells, table)
	}
}

func (p pair) showsStatus(login string) {
	const version, release, left = `1\.\d+\.\d+`, `\d\S*`, `36\dd`
	p.cluster.each([]string{"m1", "w1"}, func(n *lab.Node) { n.Must("systemctl reset-failed") })
	table := p.imgforge(0, "status --live"+login)
	p.hasRow(table, "m1", "master", "ok", version, release, "Ready", "healthy", "0", "0", left)
	p.hasRow(table, "w1", "worker", "ok", version, release, "Ready", "-", "0", "0", left)

	table = p.imgforge(1, "status --live --node w1"+login+swappedAddress)
	p.hasRow(table, "w1", "worker", "failed", "-", "-", "Ready", "-", "-", "-", "-")
	contains(p.t, table, "w1: the machine at 192.0.2.11:22 is not w1")
}

// collectsWithoutSecrets has a unit log the cluster's secrets, and a pod hold one.
func (p pair) collectsWithoutSecrets(login string) {
	t := p.t
	p.set("", "vars: {dbPassword: third-sesame}")
	// The lab's network allows no pool, so no render makes a token.
	store, err := secrets.Open(p.dir, secrets.Options{Now: time.Now(), TokenLifetime: 24 * time.Hour})
	must(t, err)
	token, err := store.Token("batch")
	must(t, err)
	must(t, store.Commit())
	p.m1.Must(`systemd-run --quiet --wait --unit=careless bash -c 'cd /etc/kubernetes
			cat pki/ca.key admin.conf apiserver/encryption.yaml; echo saw third-sesame and ` + token.Secret + `; exit 1' || true
		journalctl --sync; chmod 600 /etc/gone.conf
		kubectl create secret generic private --from-literal=a=fourth-sesame
		kubectl apply --filename=- <<<'{apiVersion: v1, kind: Pod, metadata: {name: waiting}, spec: {nodeSelector: {a: b},
		  containers: [{name: a, image: a, args: [fifth-sesame], env: [{name: COLOUR, value: sixth-sesame}]}]}}'`)
	defer p.m1.Must(`systemctl reset-failed; chmod 644 /etc/gone.conf; kubectl delete secret/private pod/waiting --wait=false`)

	file := filepath.Join(t.TempDir(), "support.tar.gz")
	contains(t, p.imgforge(0, "support "+file+login+swappedAddress), "w1 is left out", "!it holds")
	contains(t, p.imgforge(1, "support "+file+login), "the file exists")
	read := func(names ...string) string {
		out, err := exec.Command("tar", append([]string{"--extract", "--to-stdout", "--file", file}, names...)...).Output()
		must(t, err)
		return string(out)
	}
	for name, parts := range map[string][]string{
		"status.json": {"failed units: careless.service",
			"changed on the node: /etc/gone.conf", `"peerURL"`},
		"cluster/nodes.yaml":               {"name: w1"},
		"cluster/pods.yaml":                {"name: COLOUR", "--etcd-servers="},
		"cluster/events.yaml":              {"reason: Started"},
		"nodes/m1/units.txt":               {"careless.service - "},
		"nodes/m1/containers.txt":          {"kube-scheduler-m1"},
		"nodes/m1/journal/boot.log":        {"(a private key)", "saw (hidden) and (hidden)"},
		"nodes/m1/journal/kubelet.log":     {"kubelet["},
		"nodes/m1/pods/etcd.log":           {"raft"},
		"nodes/m1/pods/kube-apiserver.log": {"Serving securely"},
	} {
		contains(t, read("support/"+name), parts...)
	}
	all := read()
	known, err := secrets.KnownWith(p.dir, nil)
	must(t, err)
	if what := known.Find([]byte(all)); what != "" || keyscan.HoldsPrivateKey([]byte(all)) {
		t.Errorf("the archive holds a private key or a token: %s", what)
	}
	// This also finds parts of keys, which a parser would pass over.
	plain := p.m1.Must("cat /etc/kubernetes/pki/ca.key; grep client-key-data /etc/kubernetes/admin.conf") +
		"\n" + p.read("secrets/cluster/encryption.key")
	for i, secret := range append(regexp.MustCompile(`[\w+/]{40}`).FindAllString(plain, -1), token.Secret, "sesame") {
		if strings.Contains(all, secret) {
			t.Errorf("the archive holds the secret number %d", i)
		}
	}
}

// checksCertificatesInAClone has neither out/ nor a key to the encrypted store.
func (p pair) checksCertificatesInAClone(login string) {
	t := p.t
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	p.write("identity", identity.String())
	p.imgforge(0, "secrets encrypt -r "+identity.Recipient().String()+" --age-identity "+filepath.Join(p.dir, "identity"))
	p.write("known_hosts", p.read("out/known_hosts"))
	p.remove("identity")
	p.remove("out")
	contains(t, p.imgforge(1, "certs check"), "no-identity")

	check := "certs check --live --known-hosts " + filepath.Join(p.dir, "known_hosts") + login
	contains(t, p.imgforge(0, check+" --node w1"), "!error")
	out := p.imgforge(1, check+" --within 400d")
	contains(t, out, "apiserver.crt", "etcd/peer.crt", "super-admin.conf", "scheduler.conf",
		"w1: /", "kubelet-client-current.pem", "!ca.crt")
	if count := strings.Count(out, "[expiring]"); count != 2 {
		t.Errorf("%d findings for two nodes:\n%s", count, out)
	}
	contains(t, p.imgforge(1, check+" --node w1"+swappedAddress), "is not w1", "node-unreachable")
}
