package profiles

import (
	"fmt"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/values"
)

// RenewalOverdue returns how little of its life is left of a certificate that a master has failed to renew.
// Every master has had several turns by then.
func RenewalOverdue(lifetime time.Duration) time.Duration { return lifetime / 4 }

// describeRenewal adds the values that renew.bu uses. The first master renews at half life, and the others follow within an
// eighth of the lifetime, so that a renewal that goes wrong does so on one master first.
func describeRenewal(set values.Set, p *Project, master *Node) {
	lifetime := p.PKI.CertificateLifetime
	turn := time.Duration(slices.Index(p.Masters, master))
	for name, d := range map[string]time.Duration{
		"lifetime": lifetime,
		"left":     lifetime/2 - lifetime/8/time.Duration(len(p.Masters))*turn,
		"every":    min(max(lifetime/32, time.Second), time.Hour),
	} {
		set["pki.renewal."+name] = fmt.Sprint(int64(d.Seconds()))
	}
}
