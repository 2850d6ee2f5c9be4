//go:build lab

package lab_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/testdata/lab"
	"github.com/imgforge/imgforge/testdata/rig"
)

// leasedAddress stands in for DHCP, which the lab lacks.
const leasedAddress = butaneHead + `storage:
  files:
    - path: /etc/NetworkManager/system-connections/pool.nmconnection
      mode: 0600
      contents:
        inline: |
          [connection]
          id=pool
          type=ethernet
          interface-name=eth0
          autoconnect-priority=100
          [ipv4]
          method=manual
          address1=ADDRESS/24,192.0.2.1
          dns=192.0.2.1
`

// The bridge allows no pool, so this cluster has no CNI, and its pods use their nodes' network.
func TestLongRotateCAWithAPoolAndAnOwnAuthority(t *testing.T) {
	p := newProject(t, "m1")
	p.write("cluster.yaml", regexp.MustCompile(`(?m)^  cni: .*\n`).ReplaceAllString(p.read("cluster.yaml"), ""))
	p.set("kubernetes", "cni: none")
	p.set("", "pki: {kubeletServingCertificates: true}")
	p.edit("cluster.yaml", "interface: eth0}", "interface: eth0, dhcpRange: [192.0.2.32/28]}")
	// The role batch is the pool. w1 is listed without an address, so it has no rendered serving certificate.
	for role, address := range map[string]string{"batch": "192.0.2.33", "roaming": "192.0.2.34"} {
		p.write("profiles/"+role+".bu", strings.Replace(leasedAddress, "ADDRESS", address, 1))
		p.write("profiles/"+role+".yaml", "version: 1\nextends: worker\nbutane: ["+role+".bu]\n")
	}
	p.set("nodes", "- {name: w1, role: roaming}")
	const rotate = "certs rotate ca --yes --address w1=192.0.2.34"
	c := p.cluster("m1", "w1")
	m1, machine := c.nodes["m1"], lab.NewNode(t, "w9", c.site.image(t, "worker", false), nil)
	install := func() (name string) {
		machine.Config = []byte(c.read("out/batch.ign"))
		machine.PowerOn()
		return strings.TrimSpace(m1.Await("kubectl get nodes --output=name | cut -d / -f 2 | grep -vxE 'm1|w1'"))
	}
	c.powerOn("m1", "w1")
	name := install()
	m1.Await("kubectl rollout status --namespace=kube-system --timeout=1m daemonset/kube-proxy")
	m1.Await(`kubectl run bare --namespace=kube-system --image=` + rig.ToolboxImage +
		` --overrides='{"spec":{"nodeName":"` + name + `","hostNetwork":true,"terminationGracePeriodSeconds":1}}'` +
		` --command -- sleep infinity`)
	const tokens = "kubectl get secrets --namespace=kube-system --output=name"
	oldToken := strings.Fields(m1.Must(tokens))[0]
	const issuer = "openssl x509 -noout -issuer -in /var/lib/kubelet/pki/kubelet-server-current.pem"
	contains(t, c.nodes["w1"].Await(issuer), "kubernetes")

	c.write("own.crt", m1.Must(`cd /run; key='-newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes'
		openssl req -x509 $key -keyout root.key -out root.crt -subj /CN=root -days 900 2>/dev/null
		openssl req -x509 $key -keyout own.key -out own.crt -subj /CN=site -days 800 -CA root.crt -CAkey root.key \
			-addext basicConstraints=critical,CA:TRUE,pathlen:0 2>/dev/null
		cat own.crt root.crt`))
	c.write("own.key", m1.Must("cat /run/own.key"))
	c.edit("cluster.yaml", "pki: {", "pki: {ca: {certificate: own.crt, key: own.key}, ")
	contains(t, c.imgforge(1, "render"), "imgforge certs rotate ca")

	contains(t, c.imgforge(1, rotate), "With one master", "cannot restart these pods",
		"until you have replaced them", "may depend on the old key: kube-system/bare", "stopped in the phase issue")
	m1.Must("kubectl delete pod bare --namespace=kube-system")
	contains(t, c.imgforge(1, rotate), "would cut them off: "+name)

	// A machine that joins from the old config has a new Node, but does not trust the new CA.
	machine.Wipe()
	m1.Must("kubectl delete node " + name)
	name = install()
	machine.Await(issuer)
	contains(t, c.imgforge(1, rotate), "would cut them off: "+name)
	machine.Wipe()
	m1.Must("kubectl delete node " + name)
	c.imgforge(0, "render")
	name = install()
	machine.Await(issuer)
	contains(t, c.imgforge(0, rotate), "Rotated ca", "may still accept the old CA: "+name, "kubelets of 2 of 3")

	machine.Await("kubectl --kubeconfig=/etc/kubernetes/kubelet.conf get node " + name)
	contains(t, m1.Must(tokens), "bootstrap-token-", "!"+oldToken)
	contains(t, m1.Must("openssl x509 -noout -issuer -in /etc/kubernetes/pki/kubelet-server.pem"), "site")
	for _, n := range []*lab.Node{c.nodes["w1"], machine} {
		contains(t, n.Await(issuer), "site")
	}
	m1.Await("kubectl logs --namespace=kube-system --selector=k8s-app=kube-proxy --tail=1")
}
