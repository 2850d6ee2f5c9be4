package kube

import (
	"regexp"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
)

// RenewalScript is on each master that renews its own certificates.
const RenewalScript = "/etc/imgforge/renew.sh"

var renewable = regexp.MustCompile(`^/etc/kubernetes/((admin|super-admin|controller-manager|scheduler)\.conf|pki/(` +
	`kubelet-(client|server)\.pem|` +
	`(apiserver(-kubelet-client|-etcd-client)?|front-proxy-client|etcd/(server|peer|healthcheck-client))\.crt))$`)

// Renewable reports whether RenewalScript renews the certificate in the file at path.
func Renewable(path string) bool { return renewable.MatchString(path) }

// RenewsItself reports whether a node renews all the certificates that it was rendered with.
func (c *Cluster) RenewsItself(n *profiles.Node) bool {
	return n.Role.Master && c.project.PKI.AutoRenew
}

func (c *Cluster) markSelfRenewed(n *profiles.Node, requests []secrets.Request) []secrets.Request {
	for i := range requests {
		requests[i].SelfRenewed = c.RenewsItself(n)
	}
	return requests
}
