//go:build lab

package lab_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/testdata/lab"
)

const byKubelets = "the kubelets"

// scraper returns what asks a kubelet for its metrics as metrics-server does: by its address, with a service account's
// token, and trusting only the authority that pods are given.
func (c *cluster) scraper() func(node string) error {
	m1 := c.nodes["m1"]
	m1.Await("kubectl create serviceaccount scraper")
	m1.Must(`kubectl create clusterrole scraper --verb=get --resource=nodes/metrics
		kubectl create clusterrolebinding scraper --clusterrole=scraper --serviceaccount=default:scraper`)
	token, roots := m1.Must("kubectl create token scraper"), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(m1.Await(`kubectl get configmap kube-root-ca.crt --output=jsonpath='{.data.ca\.crt}'`)))
	client := &http.Client{Timeout: strictTimeout,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	return func(node string) error {
		request, err := http.NewRequest(http.MethodGet, "https://"+addressOf(node)+":10250/metrics/resource", nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(node + ": " + response.Status)
		}
		return nil
	}
}

// logsOf is a script that reads a pod's log through the API server and a node's kubelet.
func logsOf(node string) string {
	return "kubectl logs --namespace=kube-system --tail=1 $(kubectl get pods --namespace=kube-system --output=name " +
		"--selector=k8s-app=kube-proxy --field-selector=spec.nodeName=" + node + ") | grep ."
}

// lastExpiry returns when the last of the certificates ends that the nodes have now, the authorities' aside.
func (c *cluster) lastExpiry(names ...string) (last time.Time) {
	c.each(names, func(n *lab.Node) {
		files := n.Must("shopt -s nullglob; cat /etc/kubernetes/pki/{,etcd/}*.{crt,pem} /var/lib/kubelet/pki/*-current.pem")
		for _, certificate := range keyscan.Certificates([]byte(files)) {
			if !certificate.IsCA && certificate.NotAfter.After(last) {
				last = certificate.NotAfter
			}
		}
	})
	if last.IsZero() || time.Until(last) > 10*time.Minute {
		c.t.Fatalf("the certificates of %v last until %s", names, last)
	}
	return last
}

func TestLongCertificatesRenewThemselves(t *testing.T) {
	all := []string{"m1", "m2", "m3", "w1"}
	c := newCluster(t, all...) // builds the images, which must not use up the certificates' time
	c.set("", "pki: {certificateLifetime: 5m, kubeletServingCertificates: true}")
	c.set("kubernetes", "controllerManager: {extraArgs: {cluster-signing-duration: 5m}}")
	c.render(all...)
	c.imgforge(0, "kubeconfig --user tester --group kubeadm:cluster-admins --ttl 2h --output "+c.dir+"/tester")
	tester, err := kube.ClientTLS(c.read("tester"))
	must(t, err)
	c.api.Transport.(*http.Transport).TLSClientConfig = tester
	c.powerOn(all...)
	c.awaitReady(all...)
	c.awaitServing(threeMasters...)
	m1, m3, login := c.nodes["m1"], c.nodes["m3"], " --ssh-key "+c.site.key.File

	scrape := c.scraper()
	scrapeAll := func() (err error) {
		for _, name := range all {
			err = errors.Join(err, scrape(name))
		}
		return err
	}
	lab.Await(t, "the kubelets' metrics", scrapeAll)
	client := c.strictClient()
	scrapeWorker := func() error { return scrape("w1") } // a master's kubelet restarts for its new certificate
	client.repeat(func() { client.count(byKubelets, scrapeWorker); time.Sleep(2 * time.Second) })
	const containers = "crictl ps --quiet --name='^(etcd|kube-apiserver)$'"
	running := m1.Must(containers)
	// These are all that the nodes were rendered with, and the first that the cluster signed for its kubelets.
	c.nodes["w1"].Await("readlink /var/lib/kubelet/pki/kubelet-server-current.pem | grep ^/var")
	time.Sleep(time.Until(c.lastExpiry(all...)))
	client.check("the first lifetime")
	lab.Await(t, "the kubelets' metrics", scrapeAll)

	// The controller manager and the scheduler still work, and neither etcd nor the API server has restarted.
	client.addWorkload()
	if now := m1.Must(containers); now != running {
		t.Errorf("the containers %q have become %q", running, now)
	}
	out := c.imgforge(0, "apply --role master --yes")
	if strings.Count(out, "up to date") != 3 || strings.Contains(out, "drift") {
		t.Errorf("apply does not accept the masters' certificates:\n%s", out)
	}
	contains(t, m1.Must("kubeadm certs check-expiration --config /etc/kubernetes/kubeadm.yaml"), "!invalid", "!MISSING")
	client.verify()
	// A worker cannot renew those that it falls back on.
	contains(t, c.imgforge(0, "apply --node w1 --yes"), "2 changes", "kubelet-client.pem", "!drift")
	c.imgforge(0, "certs check --live"+login)
	c.imgforge(0, "status --live"+login)
	m1.Await(logsOf("w1"))

	// A kubelet that asks for the VIP gets no certificate.
	c.nodes["w1"].Must(fmt.Sprintf(`request=$(openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
			-keyout /dev/null -subj /O=system:nodes/CN=system:node:w1 -addext subjectAltName=DNS:w1,IP:%s | base64 --wrap=0)
		kubectl --kubeconfig=/etc/kubernetes/kubelet.conf create --validate=false --filename=- <<END
---
{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: vip},
  spec: {request: $request, signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth]}}
END`, vip))
	c.each(threeMasters, func(n *lab.Node) {
		n.Await("journalctl --unit=imgforge-approve | grep 'not approving vip: " + vip + " is not an address of w1'")
	})
	contains(t, m1.Must("kubectl get csr vip"), "Pending")

	// A master that was off until all its certificates expired comes back by itself, and a worker after an apply.
	m3.Must("systemctl stop imgforge-renew.timer imgforge-renew.service kubelet.service; sync")
	c.nodes["w1"].Must("systemctl stop kubelet.service; sync")
	expired := c.lastExpiry("m3", "w1")
	c.cutPower("m3", "w1")
	time.Sleep(time.Until(expired))
	c.powerOn("m3", "w1")
	c.awaitServing("m3")
	c.awaitReady("m3")
	c.nodes["w1"].Await("journalctl --boot --unit=kubelet | grep -i expired")
	c.imgforge(0, "apply --node w1 --yes")
	c.awaitReady("w1")
	lab.Await(t, "the kubelets' metrics", scrapeAll)

	// So does a master that is installed from its first config.
	c.wipe("m3")
	c.powerOn("m3")
	c.awaitServing("m3")
	lab.Await(t, "the kubelets' metrics", scrapeAll)
	contains(t, m3.Must("journalctl --boot --unit=imgforge-renew"), "renewed /etc/kubernetes/pki/etcd/peer.crt")
}

func TestLongKubeletsAreVerifiedOnlyOnceAllHaveCertificates(t *testing.T) {
	p := projectOfFirstRelease(t, "m1", "w1")
	c := p.cluster("m1", "w1")
	c.powerOn("m1", "w1")
	c.awaitReady("m1", "w1")
	m1, scrape := c.nodes["m1"], c.scraper()
	m1.Await(logsOf("w1"))
	const manifest = "cat /etc/kubernetes/manifests/kube-apiserver.yaml"
	if err := scrape("w1"); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Fatalf("a kubelet that signs for itself gives %v", err)
	}

	c.set("", "pki: {kubeletServingCertificates: true}")
	contains(t, c.imgforge(0, "apply --role master --yes"), "not yet: m1, w1", "not yet: w1")
	contains(t, m1.Must(manifest), "!"+kube.VerifyKubelets)
	m1.Must(logsOf("w1"))
	m1.Await(logsOf("m1"))

	c.imgforge(0, "apply --all --yes")
	contains(t, m1.Must(manifest), kube.VerifyKubelets)
	for _, name := range []string{"m1", "w1"} {
		m1.Must(logsOf(name))
		must(t, scrape(name))
	}
	contains(t, c.imgforge(0, "apply --all --yes"), "m1 at 192.0.2.11:22: up to date", "!note")

	// Without its rendered certificate, a kubelet is like one on DHCP: it serves once a master has approved its request.
	c.nodes["w1"].Must("rm /var/lib/kubelet/pki/kubelet-server-*.pem; systemctl restart kubelet")
	m1.Await(logsOf("w1"))
}
