//go:build lab

package lab_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/testdata/lab"
)

var fourNodes = []string{"m1", "m2", "m3", "w1"}

// rotating returns a running cluster of fourNodes, and a client that has begun to ask it.
func rotating(t *testing.T) (*cluster, *strictClient) {
	p := newProject(t, fourNodes...)
	p.set("", "pki: {kubeletServingCertificates: true}")
	c := p.cluster(fourNodes...)
	c.powerOn(fourNodes...)
	c.awaitVoters(threeMasters...)
	c.awaitReady(fourNodes...)
	c.awaitServing(threeMasters...)
	c.nodes["m1"].Await("kubectl rollout status --namespace=kube-system --timeout=1m daemonset/kube-proxy deployment/coredns")
	s := c.strictClient()
	s.addWorkload()
	return c, s
}

// killRotation kills a rotation at each line in turn. So every run but the first goes on from a killed one.
func (c *cluster) killRotation(subject string, lines ...string) {
	c.t.Helper()
	for _, line := range lines {
		c.killAt("certs rotate --yes "+subject, line)
	}
}

// kubeconfig returns the administrator's.
func (p project) kubeconfig() string {
	p.t.Helper()
	p.remove("out/admin.kubeconfig")
	p.imgforge(0, "kubeconfig --output "+filepath.Join(p.dir, "out/admin.kubeconfig"))
	return p.read("out/admin.kubeconfig")
}

func clientOf(t testing.TB, kubeconfig string, change func(*tls.Config)) *http.Client {
	config, err := kube.ClientTLS(kubeconfig)
	must(t, err)
	change(config)
	return &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
}

// wantFailure fails the test unless err has some text.
func wantFailure(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a failure with %q", err, text)
	}
}

func TestLongRotateCA(t *testing.T) {
	c, s := rotating(t)
	m1, old, oldCA := c.nodes["m1"], c.kubeconfig(), c.read("pki/ca.crt")
	// This kubelet has renewed its certificates, so those in /var are not the rendered ones.
	c.nodes["w1"].Must(`cd /var/lib/kubelet/pki; for kind in client server; do
		cp kubelet-$kind-current.pem renewed-$kind.pem; ln -sf "$PWD/renewed-$kind.pem" kubelet-$kind-current.pem; done`)
	c.write("operator.pub", c.site.key.Public+"\n")
	t.Setenv("IMGFORGE_AGE_IDENTITY", c.site.key.File)
	c.imgforge(0, "secrets encrypt --recipient "+filepath.Join(c.dir, "operator.pub"))
	stale := c.copy(t)
	contains(t, c.imgforge(0, "certs rotate ca --dry-run"), "4. drop", "daemonset kube-system/kube-proxy")
	contains(t, c.read("secrets/version"), "2")

	contains(t, c.interruptAt("certs rotate ca --yes", "ca: phase trust"), "To go on: imgforge certs rotate ca")
	c.killRotation("ca", "ca: phase trust", "m2: applied")
	contains(t, c.imgforge(1, "certs rotate etcd-ca --yes"), "the rotation of ca is unfinished")
	contains(t, stale.imgforge(1, "apply --node m1 --yes"), "lacks a phase of a rotation")
	contains(t, c.imgforge(0, "apply --node w1 --yes"), "w1: applied")
	c.killRotation("ca", "ca: phase issue", "ca: restarting the daemonset")
	contains(t, c.imgforge(0, "certs rotate ca --yes --until issue"), "Paused after the phase issue")
	s.check("the phases trust and issue")
	next := c.kubeconfig()
	s.useKubeconfig(next)

	c.killRotation("ca", "ca: phase switch", "m1: applied", "ca: renewing the kubelets", "ca: phase drop", "m2: applied",
		"ca: proving that the old key")
	contains(t, c.imgforge(0, "certs rotate ca --yes"), "Rotated ca", "On m1 to m3, the API server accepts", "kubelets of 4 of 4")
	s.verify()

	for _, host := range []string{vip, addressOf("m1"), addressOf("m2"), addressOf("m3")} {
		url := "https://" + host + ":6443" + configMaps + "?limit=1"
		wantFailure(t, call(clientOf(t, old, func(*tls.Config) {}), url, "", new(any)), "unknown authority")
		wantFailure(t, call(clientOf(t, old, func(c *tls.Config) { c.InsecureSkipVerify = true }), url, "", new(any)), "401")
		must(t, call(clientOf(t, next, func(*tls.Config) {}), url, "", new(any)))
	}
	oldLine := strings.Split(oldCA, "\n")[2]
	contains(t, m1.Must(`kubectl get configmaps --all-namespaces --output=json | jq -r '.items[].data // {} | .[]'
		kubectl get configmap cluster-info --namespace=kube-public --output=jsonpath='{.data.kubeconfig}' |
			awk '/authority-data/ {print $2}' | base64 -d`), "!"+oldLine)
	c.each(fourNodes, func(n *lab.Node) {
		contains(t, n.Must("cat /etc/kubernetes/pki/ca.crt; ls /etc/kubernetes/pki"), "!"+oldLine, "!signer")
		n.Await("kubectl --kubeconfig=/etc/kubernetes/kubelet.conf get node " + n.Name)
	})
	m1.Await("kubectl logs --namespace=kube-system --selector=k8s-app=kube-proxy --tail=1")
	// A new Service reaches the worker only if the controller manager and kube-proxy still follow the API.
	m1.Must("kubectl expose deployment strict --name=later --cluster-ip=10.96.0.81 --port=80 --target-port=8080")
	c.nodes["w1"].Await("curl --silent --fail --max-time 3 http://10.96.0.81/health")
	contains(t, c.imgforge(0, "apply --all --dry-run"), "m1 at 192.0.2.11:22: up to date", "!drift")
	contains(t, c.imgforge(1, "certs check"), "out/m1.ign", "m2, m3, w1")
	c.imgforge(0, "render")
	c.imgforge(0, "certs check")
}

func TestLongRotateTheOtherKeys(t *testing.T) {
	c, s := rotating(t)
	m1 := c.nodes["m1"]
	rotate := func(subject string, lines ...string) string {
		t.Helper()
		c.killRotation(subject, lines...)
		out := c.imgforge(0, "certs rotate --yes "+subject)
		s.check("the rotation of " + subject)
		return out
	}
	const asFrontProxy = `curl --silent --output /dev/null --write-out '%%{http_code}' --cacert /etc/kubernetes/pki/ca.crt \
		--cert %[1]s/front-proxy-client.crt --key %[1]s/front-proxy-client.key --header 'X-Remote-User: a' ` + vipURL + "/api"
	withToken := func(token string) string {
		return m1.Must("curl --silent --output /dev/null --write-out '%{http_code}' --insecure " +
			"--header 'Authorization: Bearer " + strings.TrimSpace(token) + "' " + vipURL + "/api")
	}
	m1.Must(`cp -a /etc/kubernetes/pki /var/old-pki
		kubectl create secret generic kept --from-literal=word=sesame
		kubectl create --filename=- <<<'{"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
			"metadata": {"name": "robot", "annotations": {"kubernetes.io/service-account.name": "default"}}}'`)
	const robot = "kubectl get secret robot --output=jsonpath='{.data.token}' | base64 -d | grep ."
	oldToken, oldRobot := m1.Must("kubectl create token default --duration=24h"), m1.Await(robot)
	contains(t, withToken(oldToken), "200")
	contains(t, m1.Must(fmt.Sprintf(asFrontProxy, "/var/old-pki")), "200")
	snapshot := filepath.Join(t.TempDir(), "before.db")
	c.imgforge(0, "etcd snapshot "+snapshot)

	contains(t, rotate("etcd-ca", "etcd-ca: phase trust", "etcd-ca: phase switch", "m1: applied", "etcd-ca: phase drop"),
		"the etcd accepts a certificate of the new CA and refuses")
	c.etcd.Transport.(*http.Transport).TLSClientConfig.InsecureSkipVerify = true
	wantFailure(t, c.askEtcd("m2", "maintenance/status", "{}", new(any)), "tls: ")

	contains(t, rotate("front-proxy-ca", "front-proxy-ca: phase trust", "front-proxy-ca: phase switch",
		"front-proxy-ca: phase drop"), "refuses one of the old")
	contains(t, m1.Must(fmt.Sprintf(asFrontProxy, "/var/old-pki")), "401")
	contains(t, m1.Must(fmt.Sprintf(asFrontProxy, "/etc/kubernetes/pki")), "200")

	contains(t, rotate("service-account", "service-account: phase trust", "service-account: phase switch",
		"service-account: restarting", "service-account: phase drop"), "accepts a token of the new key")
	contains(t, withToken(oldToken)+withToken(oldRobot)+withToken(m1.Await(robot)), "401401200")

	contains(t, rotate("encryption", "encryption: phase trust", "encryption: phase switch", "encryption: rewriting",
		"encryption: phase drop"), "every Secret in etcd is under it (2)")
	const word = "kubectl get secret kept --output=jsonpath='{.data.word}' | base64 -d"
	c.each(threeMasters, func(n *lab.Node) {
		contains(t, n.Must("grep name: "+kube.EncryptionFile+"; "+word), "!key1", "sesame")
	})
	s.verify()

	// The masters boot the restored data before they have the key that it needs.
	stale, restore := c.copy(t), "etcd restore --yes "+snapshot
	contains(t, c.imgforge(0, "etcd restore --dry-run "+snapshot), "that the snapshot needs: key1")
	c.killAt(restore, "giving the masters")
	c.cutPower(threeMasters...)
	c.powerOn(threeMasters...)
	m1.Await("crictl ps --name=kube-apiserver --quiet | grep .")
	contains(t, c.imgforge(0, restore), "Restored", "former encryption key", "rotate front-proxy-ca", "rotate service-account")
	contains(t, m1.Await(word), "sesame")
	for _, command := range []string{"apply --all --yes", "certs rotate encryption --yes", restore + " --again"} {
		contains(t, stale.imgforge(1, command), "secrets/ lacks")
	}
	c.imgforge(0, "apply --all --yes")
	contains(t, m1.Await(word), "sesame")
}
