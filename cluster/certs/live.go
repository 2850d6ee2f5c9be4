package certs

import (
	"context"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/kube"
)

//go:embed node.sh
var script string

// kubeletDir holds the certificates that the kubelet renews by itself.
const kubeletDir = "/var/lib/kubelet/pki/"

// UsualWindow is how long before its end a certificate is due, unless the user says otherwise.
const UsualWindow = 30 * day

// Window says which of a running node's certificates are due.
type Window struct {
	// Within is how long before its end a certificate is due.
	Within time.Duration
	// TrustRenewal spares a certificate that the node renews by itself, until that renewal is overdue.
	TrustRenewal bool
}

// Certificate is a certificate on a running node.
type Certificate struct {
	File      string    `json:"file"`
	NotBefore time.Time `json:"notBefore"`
	Expires   time.Time `json:"expires"`

	authority bool
	// overdue is how little of its life is left if the node has failed to renew it. It is zero if the node does not renew it.
	overdue time.Duration
}

// OnNode is what a running node says of its certificates.
type OnNode struct {
	Node string
	// Certificates are in the order in which they expire.
	Certificates []Certificate
	// Unreadable are the files that should hold a certificate, and do not.
	Unreadable []string
}

// Read asks a Kubernetes node for its certificates. No private key leaves the node.
func Read(ctx context.Context, login cluster.Login, t *cluster.Target) (OnNode, error) {
	answer, err := login.Request(ctx, t, script, "certificates")
	if err != nil {
		return OnNode{}, err
	}
	return parse(t, string(answer)), nil
}

func parse(t *cluster.Target, answer string) OnNode {
	n := OnNode{Node: t.Name}
	answer, renews := strings.CutPrefix(answer, "renews\n")
	for line := range strings.Lines(answer) {
		line = strings.TrimSuffix(line, "\n")
		space := max(0, strings.LastIndex(line, " "))
		file := line[:space]
		der, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(line[space:])) // what is left of bad base64 fails below
		c, err := x509.ParseCertificate(der)
		if err != nil {
			n.Unreadable = append(n.Unreadable, file)
			continue
		}
		found := Certificate{File: file, NotBefore: c.NotBefore, Expires: c.NotAfter, authority: c.IsCA}
		if strings.HasPrefix(file, kubeletDir) {
			found.overdue = c.NotAfter.Sub(c.NotBefore) / 10
		} else if renews && kube.Renewable(file) {
			found.overdue = profiles.RenewalOverdue(t.CertificateLifetime)
		}
		n.Certificates = append(n.Certificates, found)
	}
	slices.SortStableFunc(n.Certificates, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return n
}

// CheckLive asks Kubernetes nodes for their certificates, and returns the findings node by node.
// A node that cannot be asked is a finding too.
func CheckLive(
	ctx context.Context, login cluster.Login, targets []*cluster.Target, now time.Time, window Window,
) (diag.List, error) {
	findings := cluster.ReadEach(targets, func(t *cluster.Target) diag.List {
		n, err := Read(ctx, login, t)
		if err == nil {
			return n.Due(now, window)
		}
		finding := diag.Errorf(diag.Pos{}, "node-unreachable",
			"%s: cannot read its certificates: %s", t.Name, cluster.Reason(err))
		finding.Node = t.Name
		return diag.List{finding}
	})
	return slices.Concat(findings...), ctx.Err()
}

// Due returns one finding for all of the node's certificates that expire within the window, one for those that are not
// valid yet, and one for those that cannot be read.
func (n OnNode) Due(now time.Time, window Window) (findings diag.List) {
	var due, early []Certificate
	for _, c := range n.Certificates {
		within := window.Within
		if window.TrustRenewal && c.overdue > 0 {
			within = min(within, c.overdue)
		}
		if !c.Expires.After(now.Add(within)) {
			due = append(due, c)
		}
		if now.Before(c.NotBefore) {
			early = append(early, c)
		}
	}
	if due != nil {
		when := "expired on " + secrets.Date(due[0].Expires)
		if left := due[0].Expires.Sub(now); left > 0 {
			when = fmt.Sprintf("expires on %s, in %s", secrets.Date(due[0].Expires), TimeLeft(left))
		}
		findings.Add(diag.Errorf(diag.Pos{}, "expiring", "%s: %s %s%s", n.Node, due[0].File, when, also("due", due[1:])).
			WithHint("%s", n.remedies(due)))
	}
	if early != nil {
		findings.Add(diag.Errorf(diag.Pos{}, "wrong-clock", "%s: %s is not valid before %s%s",
			n.Node, early[0].File, secrets.Date(early[0].NotBefore), also("not valid yet", early[1:])).
			WithHint("this machine's clock says %s; if that is right: %s", secrets.Date(now), n.remedies(early)))
	}
	if n.Unreadable != nil {
		findings.Add(diag.Errorf(diag.Pos{}, "node-certificate", "%s: there is no certificate in %s",
			n.Node, strings.Join(n.Unreadable, ", ")).
			WithHint("`imgforge apply --node %s` restores a rendered file; for the kubelet's, read its journal, "+
				"and that of imgforge-approve on a master", n.Node))
	}
	for i := range findings {
		findings[i].Node = n.Node
	}
	return findings
}

// also names more certificates, without the folders that they share.
func also(state string, more []Certificate) string {
	if len(more) == 0 {
		return ""
	}
	shorten := strings.NewReplacer("/etc/kubernetes/pki/", "", "/etc/kubernetes/", "", kubeletDir, "")
	var names []string
	for _, c := range more {
		names = append(names, shorten.Replace(c.File))
	}
	return "; also " + state + ": " + strings.Join(names, ", ")
}

// remedies says once how each kind of these certificates is renewed.
func (n OnNode) remedies(certificates []Certificate) string {
	var all []string
	for _, c := range certificates {
		remedy := "run `imgforge certs renew --node " + n.Node + "`, then `imgforge apply`"
		if c.authority {
			remedy = "extend the authorities with `imgforge certs renew --authorities`, then `imgforge apply`"
		} else if strings.HasPrefix(c.File, kubeletDir) {
			remedy = "the kubelet renews its own before 90% of its lifetime, or else its journal says why not"
			if strings.Contains(c.File, "server") {
				remedy = "the kubelet asks for a serving certificate before 90% of its lifetime, " +
					"and on a master `journalctl -u imgforge-approve` says why it gets none"
			}
		} else if c.overdue > 0 {
			remedy = "the master renews its own at half life, or else `journalctl -u imgforge-renew` says why not; " +
				"to renew them now, " + remedy
		}
		if !slices.Contains(all, remedy) {
			all = append(all, remedy)
		}
	}
	return strings.Join(all, "; ")
}
