package certs

import (
	"cmp"
	"crypto/x509"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/check/kubernetes"
)

const (
	asServer = x509.ExtKeyUsageServerAuth
	asClient = x509.ExtKeyUsageClientAuth
)

// component returns the process that runs a component, or nil. If there are several, it prefers the one whose manifest has
// the name that kubeadm gives it.
func (s *checker) component(program string) (found *kubernetes.Process) {
	for _, p := range s.processes {
		if p.Program == program && (found == nil || path.Base(p.Subject) == program+".yaml") {
			found = p
		}
	}
	return found
}

// checkControlPlane checks each certificate against the authority that its peer trusts.
func (s *checker) checkControlPlane() {
	api, kubelet := s.component(kubernetes.APIServer), s.component(kubernetes.Kubelet)
	if api == nil {
		s.checkKubeletAuthority(kubelet)
		return
	}
	manager, served := s.component(kubernetes.ControllerManager), s.flag(api, "tls-cert-file")
	for _, t := range []trust{
		{s.flag(api, "proxy-client-cert-file"), s.flag(api, "requestheader-client-ca-file"),
			asClient, "aggregated APIs, such as metrics, refuse the API server", false},
		{s.flag(api, "kubelet-client-certificate"), s.flag(kubelet, "client-ca-file"), asClient, noLogs, true},
		{s.flag(kubelet, "tls-cert-file"), s.flag(api, "kubelet-certificate-authority"),
			asServer, "the API server refuses the kubelet", false},
		{s.flag(manager, "cluster-signing-cert-file"), s.flag(api, "client-ca-file"), x509.ExtKeyUsageAny,
			"the API server refuses every kubelet certificate that the cluster signs", false},
		{served, s.flag(manager, "root-ca-file"), asServer, "pods refuse the API server", false},
	} {
		s.checkTrust(t)
	}
	s.checkEtcd(api, s.component(kubernetes.Etcd))
	s.checkTokenKeys(api, s.flag(api, "service-account-signing-key-file"))
	s.checkTokenKeys(api, s.flag(manager, "service-account-private-key-file"))
}

const noLogs = "the kubelet refuses the API server, and `kubectl logs` and `exec` fail"

// checkKubeletAuthority checks, on a node without the API server, that the kubelet trusts the cluster's authority, which
// signs the API server's client certificate.
func (s *checker) checkKubeletAuthority(kubelet *kubernetes.Process) {
	own := s.flag(kubelet, "client-ca-file")
	if _, isOwn := userPlace(own); isOwn {
		s.checkTrust(trust{s.clusterAuthority(), own, x509.ExtKeyUsageAny, noLogs, true})
	}
}

// clusterAuthority returns the cluster's authority from a file that imgforge generated, or nil if the user has replaced
// them all.
func (s *checker) clusterAuthority() *item {
	const name = "the cluster's ca.crt"
	if f := s.File("/etc/kubernetes/pki/ca.crt"); f != nil && f.Generated {
		return &item{name: name, subject: f.Path, issued: true, file: f}
	}
	if f := s.File("/etc/kubernetes/bootstrap-kubelet.conf"); f != nil && f.Generated {
		return &item{name: name, subject: f.Path, issued: true, load: kubeconfigOf(f).contexts[0].authority.material}
	}
	return nil
}

// checkEtcd checks that the API server and the etcd on its own node trust each other.
func (s *checker) checkEtcd(api, etcd *kubernetes.Process) {
	servers, _ := api.Get("etcd-servers")
	listens, _ := etcd.Get("listen-client-urls")
	local := servers
	local.Text = strings.Join(slices.DeleteFunc(strings.Split(servers.Text, ","), func(server string) bool {
		u, err := url.Parse(server)
		return err != nil || !strings.Contains(listens.Text+",", server+",") &&
			!(isLoopback(u.Hostname()) && strings.Contains(listens.Text, "0.0.0.0:"+u.Port()))
	}), ",")
	if local.Text == "" {
		return
	}
	served := s.flag(etcd, "cert-file")
	s.checkTrust(trust{s.flag(api, "etcd-certfile"), s.flag(etcd, "trusted-ca-file"),
		asClient, "etcd refuses the API server, which never becomes ready", false})
	s.checkTrust(trust{served, s.flag(api, "etcd-cafile"), asServer,
		"the API server refuses etcd, and never becomes ready", false})
	s.checkNames(served, addressesIn(local), "the API server refuses etcd, and never becomes ready", false)
}

// checkTokenKeys checks that the API server has the public half of a key that signs service accounts' tokens.
func (s *checker) checkTokenKeys(api *kubernetes.Process, signing *item) {
	items := []*item{signing}
	for _, f := range api.Flags {
		if f.Name == "service-account-key-file" {
			items = append(items, s.open(api, f))
		}
	}
	at, own := userPlace(items...)
	if !own || len(items) == 1 || signing.material().key == nil {
		return
	}
	if !slices.ContainsFunc(items[1:], func(i *item) bool { return i.material().holds(signing.material().key) }) {
		s.Report(diag.Errorf(at, "key-mismatch",
			"%s lacks the public half of %s, "+
				"so the API server refuses every service account's token", items[1].name, signing.name).
			WithHint("replace both files together; `openssl pkey -pubout` prints the public half"),
			signing.subject, items[1].subject)
	}
}

func (s *checker) verifiesKubelets() bool {
	_, set := s.component(kubernetes.APIServer).Get("kubelet-certificate-authority")
	return set || s.IsKubernetes() &&
		(s.Project.PKI.KubeletServing || s.Project.Kubernetes.File.APIServer.ExtraArgs["kubelet-certificate-authority"].IsSet())
}

// checkAPINames checks the API server's certificate for the addresses that pods and other nodes connect to, which this
// node's kubeconfigs may not name.
func (s *checker) checkAPINames(api *kubernetes.Process) {
	if _, byName := api.Get("tls-sni-cert-key"); byName {
		return
	}
	served, addresses := s.flag(api, "tls-cert-file"), flagAddresses(api, "advertise-address")
	s.checkNames(served, addresses, "a client that connects to this master refuses it", true)
	addresses = nil
	services, _ := api.Get("service-cluster-ip-range")
	first, _, _ := strings.Cut(services.Text, ",")
	if network, err := netip.ParsePrefix(first); err == nil {
		services.Text = network.Masked().Addr().Next().String()
		addresses = addressesIn(services)
	}
	if s.IsKubernetes() && s.Project.Kubernetes.Endpoint.Host != "" && api == s.component(kubernetes.APIServer) {
		addresses = append(addresses, address{host: s.Project.Kubernetes.Endpoint.Host})
	}
	s.checkNames(served, addresses, "the nodes or pods that connect there refuse the API server", false)
	s.checkNames(served, []address{{host: "kubernetes.default.svc"}}, "a pod that uses that name refuses the API server", true)
}

// reaches reports whether a kubeconfig's server is this cluster's API, and whether it may be this node's own.
func (s *checker) reaches(server *url.URL) (cluster, local bool) {
	api, host, port := s.component(kubernetes.APIServer), server.Hostname(), cmp.Or(server.Port(), "443")
	own, _ := api.Get("secure-port")
	advertised, _ := api.Get("advertise-address")
	if api != nil && port == cmp.Or(own.Text, "6443") && (isLoopback(host) || host == advertised.Text) {
		return true, true
	}
	if !s.IsKubernetes() {
		return false, false
	}
	k := s.Project.Kubernetes
	if host == k.Endpoint.Host && port == strconv.Itoa(k.Endpoint.Port) {
		return true, api != nil
	}
	i := slices.IndexFunc(s.Project.Masters,
		func(m *profiles.Node) bool { return m.Name == host || m.Address().String() == host })
	cluster = i >= 0 && port == strconv.Itoa(k.Port)
	return cluster, cluster && api != nil && s.Project.Masters[i].Name == s.Spec.Name
}

// mastersAreStock reports whether the masters surely have the certificates that imgforge gave them.
func (s *checker) mastersAreStock() bool {
	args := s.Project.Kubernetes.File.APIServer.ExtraArgs
	changed := args["client-ca-file"].IsSet() || args["tls-cert-file"].IsSet() || args["tls-sni-cert-key"].IsSet()
	customized := func(n *profiles.Node) bool { return n.Role.Master && len(n.Fragments) > 0 }
	// The node being checked may have one more fragment than the project lists.
	return !changed && !customized(s.Spec) && !slices.ContainsFunc(s.Project.Masters, customized)
}
