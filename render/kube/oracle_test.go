//go:build real

package kube_test

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

// Each case says the same thing twice: to imgforge, and to kubeadm.
var oracleCases = []struct {
	name, cluster, kubeadm string
	addresses              []string
}{
	{"IPv4", `
version: 1
kubernetes: {version: 1.34.3, endpoint: 192.0.2.10, cni: none}
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes: [{name: m1, role: master, address: 192.0.2.11/24}]
`, `
localAPIEndpoint: {advertiseAddress: 192.0.2.11}
---
controlPlaneEndpoint: 192.0.2.10:6443
networking: {podSubnet: 10.244.0.0/16}
`, []string{"192.0.2.11/24"}},

	{"dual stack", `
version: 1
name: lab
kubernetes:
  version: 1.34.3
  endpoint: api.example.com
  cni: none
  domain: lab.example
  imageRepository: registry.example.com/k8s
  podCIDR: ["fd00:10::/56", 10.32.0.0/16]
  serviceCIDR: ["fd00:20::/112", 10.48.0.0/20]
  apiServer:
    certSANs: [other.example.com, 198.51.100.7]
    extraArgs: {enable-admission-plugins: "NodeRestriction,AlwaysPullImages"}
    extraVolumes: [{name: site, hostPath: /etc/site, mountPath: /site, readOnly: true, pathType: Directory}]
  scheduler: {extraArgs: {secure-port: 10300, bind-address: "2001:db8::11"}}
  etcd: {extraArgs: {listen-metrics-urls: "http://[2001:db8::11]:2400"}}
network: {gateway: ["2001:db8::1", 192.0.2.1], dns: [192.0.2.1]}
waivers: [{rule: pod-path, path: cluster.yaml, reason: only the manifests are compared}]
nodes: [{name: m1, role: master, address: ["2001:db8::11/64", 192.0.2.11/24]}]
`, `
localAPIEndpoint: {advertiseAddress: "2001:db8::11"}
---
clusterName: lab
controlPlaneEndpoint: api.example.com:6443
imageRepository: registry.example.com/k8s
networking: {dnsDomain: lab.example, podSubnet: "fd00:10::/56,10.32.0.0/16", serviceSubnet: "fd00:20::/112,10.48.0.0/20"}
apiServer:
  certSANs: [other.example.com, 198.51.100.7]
  extraArgs: [{name: enable-admission-plugins, value: "NodeRestriction,AlwaysPullImages"}]
  extraVolumes: [{name: site, hostPath: /etc/site, mountPath: /site, readOnly: true, pathType: Directory}]
scheduler: {extraArgs: [{name: secure-port, value: "10300"}, {name: bind-address, value: "2001:db8::11"}]}
etcd: {local: {extraArgs: [{name: listen-metrics-urls, value: "http://[2001:db8::11]:2400"}]}}
`, []string{"2001:db8::11/64", "192.0.2.11/24"}},
}

func kubeadmConfig(settings string) string {
	local, cluster, _ := strings.Cut(settings, "---")
	return `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {name: m1, criSocket: "unix:///var/run/crio/crio.sock"}` + local + `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256` + cluster
}

// kubeadm runs without the host's programs, of which it would ask systemctl.
func (m machine) kubeadm(t *testing.T, config, args string) string {
	t.Helper()
	return m.with("PATH=/programs").run(t, strings.Fields("kubeadm "+args+" --config="+config)...)
}

// fedora returns an empty node with the folders that kubeadm looks for on Fedora.
func fedora() *nodetest.Node {
	return &nodetest.Node{Files: map[string]nodetest.File{"/etc/pki/ca-trust/README": {Mode: 0o644},
		"/etc/pki/tls/certs/README": {Mode: 0o644}}}
}

func TestRealKubeadmWritesTheSame(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range oracleCases {
		dir := nodetest.Project(t, map[string]string{"cluster.yaml": c.cluster})
		node := nodetest.Render(t, dir)["m1"]
		ours := describeTree(t, node.Tree(t))
		maps.Copy(ours, addonObjects(parse(t, node.Text(t, clusterObjects))))
		w, err := render.Open(dir, filepath.Join(dir, "out"), time.Now())
		must(t, err)
		for _, image := range w.Cluster.Images(w.Project.Masters[0].Role) {
			ours["image "+image.Value] = "listed"
		}
		w.Close()

		m := newNetwork(t).boot(t, fedora(), c.addresses...)
		m.write(t, "/kubeadm.yaml", kubeadmConfig(c.kubeadm))
		for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all", "kubelet-start"} {
			m.kubeadm(t, "/kubeadm.yaml", "init phase "+phase)
		}
		theirs := describeTree(t, m.root)
		for _, addon := range []string{"kube-proxy", "coredns"} {
			maps.Copy(theirs,
				parse(t, strings.TrimPrefix(m.kubeadm(t, "/kubeadm.yaml", "init phase addon "+addon+" --print-manifest"), "---")))
		}
		for image := range strings.FieldsSeq(m.kubeadm(t, "/kubeadm.yaml", "config images list")) {
			theirs["image "+image] = "listed"
		}
		for _, d := range compare(ours, theirs) {
			if !intended(d, seen) {
				t.Errorf("%s: unlisted difference: %s", c.name, d)
			}
		}
		t.Logf("%s: compared %d values", c.name, len(theirs))
	}
	for _, d := range differences {
		for _, pattern := range d.patterns {
			if !seen[pattern] {
				t.Errorf("this difference no longer occurs: %s", pattern)
			}
		}
	}
}

// addonObjects keeps the objects of kube-proxy and CoreDNS.
func addonObjects(all facts) facts {
	maps.DeleteFunc(all, func(path, _ string) bool {
		object, _, _ := strings.Cut(path, ".")
		return !strings.Contains(object, "prox") && !strings.Contains(object, "dns")
	})
	return all
}

// describeTree parses the files of kubeadm's layout.
func describeTree(t *testing.T, root string) facts {
	f := facts{}
	read := func(path string) string {
		data, err := os.ReadFile(filepath.Join(root, path))
		must(t, err)
		return string(data)
	}
	must(t,
		fs.WalkDir(os.DirFS(filepath.Join(root, "etc/kubernetes")), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			must(t, err)
			f["file "+name] = info.Mode().String()
			switch text := read("etc/kubernetes/" + name); {
			case strings.HasSuffix(name, ".crt"):
				f.addPair(t, name, text, read("etc/kubernetes/"+strings.TrimSuffix(name, "crt")+"key"), read)
			case strings.HasPrefix(name, "manifests/"):
				maps.Copy(f, parse(t, text))
			case strings.HasSuffix(name, ".conf") && !strings.Contains(name, "/") && name != "bootstrap-kubelet.conf":
				f.addKubeconfig(t, name, text, read)
			}
			return nil
		}))
	maps.Copy(f, parse(t, read("var/lib/kubelet/config.yaml")))
	f["instance-config.yaml"] = parse(t, "kind: K\n"+
		strings.ReplaceAll(read("var/lib/kubelet/instance-config.yaml"), "kind:", "was:"))["K.containerRuntimeEndpoint"]
	return f
}

func (f facts) addKubeconfig(t *testing.T, name, text string, read func(string) string) {
	var chain, key string
	for path, value := range parse(t, text) {
		decoded, _ := base64.StdEncoding.DecodeString(value) // only the data fields use it
		switch field := path[strings.LastIndex(path, ".")+1:]; field {
		case "client-certificate-data":
			chain = string(decoded)
		case "client-key-data":
			key = string(decoded)
		case "certificate-authority-data":
			f[name+" trusts ca.crt"] = fmt.Sprint(string(decoded) == read("etc/kubernetes/pki/ca.crt"))
		default:
			f[name+" "+path] = value
		}
	}
	if chain == "" {
		chain = read("etc/kubernetes/pki/kubelet-client.pem")
		key = chain
	}
	f.addPair(t, name, chain, key, read)
}

func (f facts) addPair(t *testing.T, name, chain, key string, read func(string) string) {
	if _, err := tls.X509KeyPair([]byte(chain), []byte(key)); err != nil {
		t.Errorf("%s: %v", name, err)
	}
	c := certificate(t, chain)
	for _, signer := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		if c.CheckSignatureFrom(certificate(t, read("etc/kubernetes/pki/"+signer+".crt"))) == nil {
			f[name+" signer"] = signer
		}
	}
	for block, rest := pem.Decode([]byte(key)); block != nil; block, rest = pem.Decode(rest) {
		f[name+" key format"] = block.Type
	}
	f[name+" subject"] = c.Subject.String()
	f[name+" key"] = keyType(c)
	f[name+" authority"] = fmt.Sprint(c.IsCA)
	f[name+" usage"] = fmt.Sprintf("%#b", int(c.KeyUsage))
	f[name+" extended usage"] = fmt.Sprint(slices.Sorted(slices.Values(c.ExtKeyUsage)))
	f[name+" days left"] = fmt.Sprintf("%.0f", time.Until(c.NotAfter).Hours()/24)
	f[name+" hours backdated"] = fmt.Sprintf("%.0f", time.Since(c.NotBefore).Hours())
	for _, host := range c.DNSNames {
		f[name+" SAN "+host] = "listed"
	}
	for _, address := range c.IPAddresses {
		f[name+" SAN "+address.String()] = "listed"
	}
}

func certificate(t *testing.T, text string) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		t.Fatal("no PEM block")
	}
	parsed, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return parsed
}

func keyType(c *x509.Certificate) string {
	if key, ok := c.PublicKey.(*ecdsa.PublicKey); ok {
		return "ECDSA " + key.Params().Name
	}
	return c.PublicKeyAlgorithm.String()
}

// compare returns "PATH: OURS | THEIRS" for each difference. kubeadm prints the
// zero value of every field that it leaves to its default, which is as good as none.
func compare(ours, theirs facts) (lines []string) {
	all := maps.Clone(ours)
	maps.Copy(all, theirs)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		our, set := ours[path]
		if their := theirs[path]; our != their && (set || !slices.Contains([]string{"0", "0s", "false"}, their)) {
			lines = append(lines, fmt.Sprintf("%s: %s | %s", path, our, their))
		}
	}
	return lines
}
