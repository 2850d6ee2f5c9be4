package vnet

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"
)

// Attempt is a guest's try at something that the network does not offer.
type Attempt struct {
	Guest    string    `json:"guest"`
	Protocol string    `json:"protocol"` // dns, tcp, udp or icmp
	Host     string    `json:"host"`     // the name asked for, in lower case, or the address
	Port     int       `json:"port,omitempty"`
	Count    int       `json:"count"`
	First    time.Time `json:"first"`
}

func (a Attempt) String() string {
	switch a.Protocol {
	case "dns":
		return fmt.Sprintf("%s looked up %s", a.Guest, a.Host)
	case "icmp":
		return fmt.Sprintf("%s pinged %s", a.Guest, a.Host)
	}
	return fmt.Sprintf("%s tried %s (%s)", a.Guest, net.JoinHostPort(a.Host, strconv.Itoa(a.Port)), a.Protocol)
}

// journal holds the attempts, and the news that the caller has yet to hear.
type journal struct {
	attempts []Attempt
	index    map[Attempt]int // by an attempt without its count and time
	news     []func()
	wake     chan struct{}
}

// Attempts returns the attempts so far, oldest first.
func (n *Network) Attempts() []Attempt {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.journal.attempts)
}

func (n *Network) record(guest, protocol, host string, port uint16) {
	j, attempt := &n.journal, Attempt{Guest: guest, Protocol: protocol, Host: host, Port: int(port)}
	if i, ok := j.index[attempt]; ok {
		j.attempts[i].Count++
		return
	}
	j.index[attempt] = len(j.attempts)
	attempt.Count, attempt.First = 1, time.Now()
	j.attempts = append(j.attempts, attempt)
	announce(j, n.config.OnAttempt, attempt)
}

func announce[T Attempt | Lease](j *journal, hear func(T), news T) {
	if hear != nil {
		j.news = append(j.news, func() { hear(news) })
		signal(j.wake)
	}
}

// notify tells the caller the news outside the lock, so that it holds up no frame.
func (n *Network) notify() {
	for n.ctx.Err() == nil {
		select {
		case <-n.ctx.Done():
		case <-n.journal.wake:
		}
		var news []func()
		n.locked(func() { news, n.journal.news = n.journal.news, nil })
		for _, tell := range news {
			tell()
		}
	}
}
