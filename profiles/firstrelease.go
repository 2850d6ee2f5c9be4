package profiles

import (
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// The first release recorded none of its defaults. These are the ones that have changed since.

// FirstVersion is the Kubernetes of the first release's projects that name none.
var FirstVersion = Version{Minor: 34, Patch: 3}

var firstEtcd = map[int]string{32: "3.5.16-0", 33: "3.5.21-0", 34: "3.6.5-0",
	35: "3.6.6-0", 36: "3.6.8-0", 37: "3.7.0-0", 38: "3.7.0-0"}

// FirstEtcd returns the tag of etcd that the first release gave a version of Kubernetes.
func FirstEtcd(v Version) string { return firstEtcd[v.KnownMinor()] }

// WithFirstSoftware fills in the first release's versions of Kubernetes and etcd.
func (s Settled) WithFirstSoftware(at diag.Pos) Settled {
	if !s.Version.IsSet() {
		s.Version = Text{Value: FirstVersion.String(), Pos: at}
	}
	s.etcdByMinor = firstEtcd
	return s
}

// WithFirstSecurity turns off Pod Security and hardening, which the first release did not have.
func (s Settled) WithFirstSecurity(at diag.Pos) Settled {
	s.PodSecurity, s.Hardened = Text{Value: Privileged, Pos: at}, yamlfile.At[bool]{Value: false, Pos: at}
	return s
}
