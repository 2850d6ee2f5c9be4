package boottest

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/interrupt"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/qemu/vnet"
)

// contactLag is how long a forbidden attempt waits before it fails the test. In that time the journal may show which
// image was being pulled, or that a harmless unit made the attempt.
const contactLag = 15 * time.Second

// watchAttempts examines each new attempt until the test ends.
func (c *Cluster) watchAttempts() {
	for {
		select {
		case attempt := <-c.network.newAttempts:
			c.examineAttempt(attempt)
		case <-c.ctx.Done():
			return
		}
	}
}

// examineAttempt fails the test, after contactLag, if a guest's attempt is forbidden.
func (c *Cluster) examineAttempt(attempt vnet.Attempt) {
	m, err := c.machine(attempt.Guest)
	if err != nil {
		return
	}
	if contact, _ := c.site.classify(m, attempt); contact.Verdict != Forbidden {
		return
	}
	go func(r *round) {
		if !interrupt.Sleep(c.ctx, contactLag) || r.latest() == nil {
			return
		}
		if contact, _ := c.site.classify(m, attempt); contact.Verdict == Forbidden {
			c.fail(m, r, r.latest().forbidden(contact))
		}
	}(m.current())
}

// contacts returns a machine's attempts to reach out.
func (c *Cluster) contacts(name string) (contacts []Contact) {
	m, _ := c.machine(name)
	for _, attempt := range c.attempts() {
		if contact, matters := c.site.classify(m, attempt); matters && attempt.Guest == name {
			contacts = append(contacts, contact)
		}
	}
	return contacts
}

// CoreDNS looks for loops with a random name of this shape.
var loopProbe = regexp.MustCompile(`^\d+\.\d+$`)

// classify says what an attempt means for the test. matters is false for the cluster's own traffic, which the report
// leaves out.
func (s *site) classify(m *machine, a vnet.Attempt) (contact Contact, matters bool) {
	k := s.project.Kubernetes
	address, _ := netip.ParseAddr(a.Host)
	// Packets for Services leak to the gateway until kube-proxy is up.
	if slices.ContainsFunc(slices.Concat(k.ServiceCIDRs, k.PodCIDRs), func(p netip.Prefix) bool { return p.Contains(address) }) ||
		strings.HasSuffix(a.Host, ".arpa") || strings.HasSuffix(a.Host, "."+k.Domain) || loopProbe.MatchString(a.Host) {
		return contact, false
	}
	port := strconv.Itoa(a.Port)
	contact = Contact{Node: m.name, Protocol: a.Protocol, Target: reportLine(a.Host), Count: a.Count, Verdict: Listed}
	if a.Protocol == "tcp" || a.Protocol == "udp" {
		contact.Target = reportLine(net.JoinHostPort(a.Host, port))
	}
	switch {
	case m.downloads():
		if slices.Contains(s.mirrors, contact.Target) {
			contact.Verdict = Relayed
		}
	case a.Protocol == "dns" && slices.Contains(profiles.Strings(m.node.TimeServers), a.Host):
	case a.Protocol == "dns" && a.Host == "mirrors.fedoraproject.org" && m.ranCountMe():
	case a.Protocol != "udp" && (s.sources[sourceKey(a.Host, port)] || wellKnown.MatchString(a.Host)):
		contact.Verdict = Forbidden
	}
	return contact, true
}

// ranCountMe reports whether Fedora's weekly count of its users, which asks a repository, has happened to run.
func (m *machine) ranCountMe() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.rounds, func(r *round) (started bool) { // Attempts add up over the rounds.
		if s := r.latest(); s != nil {
			_, started = s.unit(countMeUnit)
		}
		return started
	})
}
