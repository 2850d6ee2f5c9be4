//go:build real

package kube_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/imgforge/imgforge/render/nodetest"
)

const approvingCluster = `
version: 1
pki: {kubeletServingCertificates: true}
kubernetes:
  endpoint: 192.0.2.10
  vip: true
  podCIDR: [10.244.0.0/16, "fd00:10:244::/56"]
  apiServer: {certSANs: [api.example.com, "*.k8s.example.com", 192.0.2.99]}
network: {gateway: [192.0.2.1, "2001:db8::1"], dns: [192.0.2.1]}
nodes:
  - {name: m1, role: master, address: [192.0.2.11/24, "2001:db8::11/64"]}
  - {name: m2, role: master, address: [192.0.2.12/24, "2001:db8::12/64"]}
  - {name: w1, role: worker, address: [192.0.2.21/24, "2001:db8::21/64"]}
  - {name: roaming, role: worker, network: {dhcpRange: [198.51.100.128/25]}}
  - {name: lb, role: balancer, address: [192.0.2.5/24, "2001:db8::5/64"]}
`

// csr is a request for a certificate: what the API knows of it, and what its PEM has.
type csr struct {
	certificatesv1.CertificateSigningRequest
	asked x509.CertificateRequest
	pem   func([]byte) []byte
}

// kubeletAsks returns the request that a kubelet makes.
func kubeletAsks(name string, addresses ...string) *csr {
	r := &csr{pem: func(text []byte) []byte { return text }}
	r.Name = "csr-1"
	r.Spec = certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeletServingSignerName, Username: "system:node:" + name,
		Groups: []string{"system:nodes", "system:authenticated"},
		Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
	}
	r.asked.Subject = pkix.Name{CommonName: r.Spec.Username, Organization: []string{"system:nodes"}}
	r.asked.DNSNames = []string{name}
	for _, address := range addresses {
		r.asked.IPAddresses = append(r.asked.IPAddresses, net.ParseIP(address))
	}
	return r
}

func (r *csr) but(change func(*csr)) *csr {
	change(r)
	return r
}

func (r *csr) event(t *testing.T) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &r.asked, key)
	must(t, err)
	r.Spec.Request = r.pem(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	event, err := json.Marshal(map[string]any{"type": "ADDED", "object": r.CertificateSigningRequest})
	must(t, err)
	return event
}

// alternativeNames returns the extension with a DNS name and an address, whose bytes stay as they are.
func alternativeNames(name string, address []byte) pkix.Extension {
	value, _ := asn1.Marshal([]asn1.RawValue{
		{Class: asn1.ClassContextSpecific, Tag: 2, Bytes: []byte(name)},
		{Class: asn1.ClassContextSpecific, Tag: 7, Bytes: address},
	})
	return pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: value}
}

// approver returns what a master's jq program says to the events of a watch.
func approver(t *testing.T, withPool bool) func(events ...[]byte) string {
	files := map[string]string{"cluster.yaml": approvingCluster, "profiles/balancer.yaml": "version: 1\n"}
	if withPool {
		files["profiles/batch.yaml"] = "version: 1\nextends: worker\n" +
			`network: {dhcpRange: [192.0.2.0/24, 10.0.0.0/8, 127.0.0.0/8, "::/0"]}`
	}
	dir := nodetest.Render(t, nodetest.Project(t, files))["m1"].Tree(t) + "/etc/imgforge/"
	return func(events ...[]byte) string {
		jq := exec.Command("jq", "--raw-output", "--slurpfile", "kubelets", dir+"kubelets.json", "--from-file", dir+"approve.jq")
		jq.Stdin = bytes.NewReader(bytes.Join(events, []byte("\n")))
		out, err := jq.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
}

func TestRealApproverRules(t *testing.T) {
	const approved, malformed = "", "not a request as a kubelet makes one"
	w1 := func() *csr { return kubeletAsks("w1", "192.0.2.21", "2001:db8::21") }
	pooled := func(name string) *csr { return kubeletAsks(name, "192.0.2.200") }
	inPool := func(address string) *csr { return kubeletAsks("batch-1", "192.0.2.200", address) }
	own := alternativeNames("w1", []byte{192, 0, 2, 21})
	type test struct {
		request *csr
		refusal string
	}
	tests := map[string]test{
		"a worker":          {w1(), approved},
		"a node on DHCP":    {kubeletAsks("roaming", "198.51.100.128"), approved},
		"a pool's machine":  {inPool("2001:db8::ab:cdef"), approved},
		"a name like ours":  {pooled("kubernetes-7.example.com"), approved},
		"a request for RSA": {w1().but(func(r *csr) { r.Spec.Usages = append(r.Spec.Usages, "key encipherment") }), approved},

		"another signer": {w1().but(func(r *csr) { r.Spec.SignerName = "kubernetes.io/kube-apiserver-client" }), "signer"},
		"a client too":   {w1().but(func(r *csr) { r.Spec.Usages = append(r.Spec.Usages, "client auth") }), "usages"},
		"no server":      {w1().but(func(r *csr) { r.Spec.Usages = r.Spec.Usages[:1] }), "usages"},

		"a bootstrap token": {w1().but(func(r *csr) { r.Spec.Username = "system:bootstrap:abcdef" }), "is not a node"},
		"a user named w1":   {w1().but(func(r *csr) { r.Spec.Username = "w1" }), "is not a node"},
		"not in the group":  {w1().but(func(r *csr) { r.Spec.Groups = r.Spec.Groups[1:] }), "is not a node"},
		"another subject":   {w1().but(func(r *csr) { r.asked.Subject.CommonName = "system:node:m1" }), "subject"},
		"a second group": {w1().but(func(r *csr) {
			r.asked.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: []int{2, 5, 4, 11}, Value: "system:masters"}}
		}), "subject"},
		"two groups in one part": {w1().but(func(r *csr) {
			r.asked.Subject.Organization = []string{"system:nodes", "system:masters"}
		}), malformed},

		"another DNS name":  {w1().but(func(r *csr) { r.asked.DNSNames = []string{"w1.example.com"} }), "DNS names"},
		"a second DNS name": {w1().but(func(r *csr) { r.asked.DNSNames = []string{"w1", "kubernetes"} }), "DNS names"},
		"a name that prints as two": {w1().but(func(r *csr) {
			r.asked.DNSNames, r.asked.IPAddresses = []string{"w1, IP Address:192.0.2.21"}, nil
		}), "DNS names"},
		"an email address": {w1().but(func(r *csr) { r.asked.EmailAddresses = []string{"a@example.com"} }), "neither"},
		"a URI":            {w1().but(func(r *csr) { r.asked.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} }), "neither"},
		"no names":         {w1().but(func(r *csr) { r.asked.DNSNames, r.asked.IPAddresses = nil, nil }), malformed},
		"an authority": {w1().but(func(r *csr) {
			r.asked.ExtraExtensions = []pkix.Extension{{Id: []int{2, 5, 29, 19}, Value: []byte{0x30, 3, 1, 1, 0xff}}}
		}), "extensions"},
		"two lists of names": {w1().but(func(r *csr) {
			r.asked.ExtraExtensions = []pkix.Extension{own, alternativeNames("kubernetes", []byte{10, 96, 0, 1})}
		}), "extensions"},
		"two requests": {w1().but(func(r *csr) { r.pem = func(b []byte) []byte { return append(b, b...) } }), malformed},
		"cut short": {w1().but(func(r *csr) {
			r.pem = func(b []byte) []byte { return append(b[:101], "-----END CERTIFICATE REQUEST-----\n"...) }
		}), malformed},

		"a worker with the VIP":          {kubeletAsks("w1", "192.0.2.21", "192.0.2.10"), "192.0.2.10 is not an address of w1"},
		"whoever has joined as a master": {kubeletAsks("m1", "192.0.2.11"), "the name m1 is reserved"},
		"a worker with a master's":       {kubeletAsks("w1", "2001:db8::12"), "is not an address of w1"},
		"a worker in a pool's range":     {pooled("w1"), "is not an address of w1"},
		"DHCP just outside its range":    {kubeletAsks("roaming", "198.51.100.127"), "outside"},
		"DHCP in a pool's range":         {pooled("roaming"), "outside"},
		"a pool outside its range":       {inPool("198.51.100.200"), "outside"},
		"the VIP written as IPv6": {pooled("batch-1").but(func(r *csr) {
			r.asked.ExtraExtensions = []pkix.Extension{alternativeNames("batch-1", net.ParseIP("192.0.2.10").To16())}
		}), "reserved"},
	}
	for refusal, addresses := range map[string]string{
		"reserved": "192.0.2.10 192.0.2.99 192.0.2.5 10.96.0.1 10.244.1.1 fd00:10:96::1 127.0.0.1 ::1 " +
			"192.0.2.11 2001:db8::12",
		"another node": "192.0.2.21 2001:db8::21",
	} {
		for _, address := range strings.Fields(addresses) {
			tests["a pool with "+address] = test{inPool(address), refusal}
		}
	}
	for refusal, names := range map[string]string{
		"reserved": "kubernetes kubernetes.default a.b.svc a.b.svc.cluster.local api.example.com " +
			"a.k8s.example.com lb localhost",
		"not a node's name": "*.example.com KUBERNETES api.example.com. 192.0.2.10 batch-1\n",
	} {
		for name := range strings.SplitSeq(names, " ") {
			tests["a pool named "+name] = test{pooled(name), refusal}
		}
	}

	judge := approver(t, true)
	var names []string
	var events [][]byte
	for name := range maps.Keys(tests) {
		names, events = append(names, name), append(events, tests[name].request.event(t))
	}
	verdicts := strings.Split(strings.TrimSuffix(judge(events...), "\n"), "\n")
	if len(verdicts) != len(names) {
		t.Fatalf("%d requests have the verdicts %q", len(names), verdicts)
	}
	for i, name := range names {
		reason, refused := strings.CutPrefix(verdicts[i], "refuse csr-1 ")
		if want := tests[name].refusal; refused != (want != approved) || !strings.Contains(reason, want) {
			t.Errorf("%s: want the refusal %q, got %.200s", name, want, verdicts[i])
		}
	}

	// An approval is the very request with one more condition. What has been decided gets no verdict.
	request := w1().but(func(r *csr) { r.Name, r.ResourceVersion = "a b?c", "7" })
	text, _ := strings.CutPrefix(judge(request.event(t)), "approve a%20b%3Fc ")
	answer := w1()
	must(t, json.Unmarshal([]byte(text), &answer.CertificateSigningRequest))
	if answer.ResourceVersion != "7" || !bytes.Equal(answer.Spec.Request, request.Spec.Request) ||
		answer.Status.Conditions[0].Type != certificatesv1.CertificateApproved {
		t.Errorf("the approval is %s", text)
	}
	answer.Status.Conditions[0].Type = certificatesv1.CertificateDenied
	if verdict := judge(answer.event(t)); verdict != "" {
		t.Errorf("a denied request gets %s", verdict)
	}
	contains(t, approver(t, false)(pooled("batch-1").event(t)), "refuse", "there is no pool")
}

// checkPoolIsApproved has a pool's machine ask the real API server, as the node that its token has made it. Its kubelet
// cannot ask by itself, as it has no container runtime.
func checkPoolIsApproved(t *testing.T, master, pooled machine) {
	approver := master.startUnit(t, "imgforge-approve.service")
	for name, address := range map[string]string{"own": "192.0.2.99", "the-masters": "192.0.2.11"} {
		request := kubeletAsks("pooled", address)
		request.Name, request.Kind, request.APIVersion = name, "CertificateSigningRequest", "certificates.k8s.io/v1"
		request.event(t)
		text, err := json.Marshal(request.CertificateSigningRequest)
		must(t, err)
		pooled.write(t, "/tmp/request.json", string(text))
		pooled.run(t, kubectl("kubelet", "create --validate=false --filename=/tmp/request.json")...)
	}
	approver.says(t, "not approving the-masters: 192.0.2.11 is")
	approver.until(t, "a certificate", master.prints("Approved,Issued", kubectl("admin", "get csr own")...))
	contains(t, master.admin(t, "get csr the-masters"), "Pending")
}
