package certs

import (
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

// address is a name or address at which a server is reached.
type address struct {
	host string
	at   diag.Pos // if the user chose it
}

// addressesIn reads a flag's list of URLs, of HOST:PORT or of hosts. It leaves out wildcards and plain HTTP.
func addressesIn(f kubernetes.Flag) (all []address) {
	for text := range strings.SplitSeq(f.Text, ",") {
		if strings.Contains(text, "://") {
			u, err := url.Parse(text)
			if err != nil || u.Scheme != "https" {
				continue
			}
			text = u.Hostname()
		} else if host, _, err := net.SplitHostPort(text); err == nil {
			text = host
		}
		ip, err := netip.ParseAddr(text)
		if f.Unknown || err == nil && ip.IsUnspecified() || strings.Trim(text, "0123456789") == "" ||
			strings.Contains(text, "/") || text == "true" || text == "false" {
			continue
		}
		a := address{host: text}
		if f.Own {
			a.at = f.Pos
		}
		all = append(all, a)
	}
	return all
}

func flagAddresses(p *kubernetes.Process, names ...string) (all []address) {
	for _, name := range names {
		if f, set := p.Get(name); set {
			all = append(all, addressesIn(f)...)
		}
	}
	return all
}

// checkNames finds the addresses that a server's certificate has no name for. effect says what then fails.
func (s *checker) checkNames(served *item, addresses []address, effect string, doubtful bool) {
	if served == nil {
		return
	}
	var at diag.Pos
	var missing []string
	for _, a := range addresses {
		place, own := userPlace(served, &item{at: a.at})
		if !own || slices.Contains(missing, a.host) {
			continue
		}
		if leaf := served.material().leaf(); leaf != nil && leaf.VerifyHostname(a.host) != nil {
			at, missing = place, append(missing, a.host)
		}
	}
	if missing == nil {
		return
	}
	hint := "issue the certificate again with every name and address among its subject alternative names"
	if served.file.Generated {
		hint = "use a name that the certificate has; for the API server, add it to kubernetes.apiServer.certSANs"
	}
	s.Report(model.WarnIf(doubtful, diag.Errorf(at, "certificate-name", "%s has no subject alternative name for %s, so %s",
		served.name, strings.Join(missing, ", "), effect).WithHint("%s", hint)), served.subject)
}

// checkServedNames compares a server's certificate with the addresses in the server's own flags.
func (s *checker) checkServedNames(p *kubernetes.Process, all []reference) {
	switch p.Program {
	case kubernetes.Etcd:
		s.checkNames(s.flag(p, "cert-file"), flagAddresses(p, "advertise-client-urls"), "etcd's clients refuse it", false)
		s.checkNames(s.flag(p, "peer-cert-file"), flagAddresses(p, "initial-advertise-peer-urls"),
			"etcd's other members refuse it", false)
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			s.checkTrust(trust{s.flag(p, "peer-cert-file"), s.flag(p, "peer-trusted-ca-file"),
				usage, "etcd's members refuse each other", false})
		}
	case kubernetes.Kubelet:
		if served := s.flag(p, "tls-cert-file"); served != nil {
			addresses := flagAddresses(p, "node-ip", "address")
			if addresses == nil {
				addresses = flagAddresses(p, "hostname-override")
			}
			s.checkNames(served, addresses,
				"a client that verifies the kubelet, such as metrics-server, refuses it", !s.verifiesKubelets())
		}
	case kubernetes.APIServer:
		s.checkAPINames(p)
	default:
		for _, r := range all {
			if r.use == forCertificate && !strings.Contains(r.stem, "client") &&
				!strings.Contains(r.stem, "signing") && !p.IsComponent() {
				s.checkNames(s.open(p, r.Flag), listening(p), "a client that connects there refuses it", true)
			}
		}
	}
}

// listening returns the addresses that a program seems to serve, going by the names of its flags. It leaves out loopback,
// where the client may be a proxy that checks no name.
func listening(p *kubernetes.Process) (all []address) {
	for _, f := range slices.Concat(p.Settings, p.Flags) {
		serves := strings.Contains(f.Name, "listen") || strings.Contains(f.Name, "advertise") || strings.Contains(f.Name, "bind")
		if serves && !strings.Contains(f.Name, "metrics") &&
			!strings.Contains(f.Name, "health") && !strings.Contains(f.Name, "insecure") {
			all = append(all, slices.DeleteFunc(addressesIn(f),
				func(a address) bool { return isLoopback(a.host) || !strings.ContainsAny(a.host, ".:") })...)
		}
	}
	return all
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}
