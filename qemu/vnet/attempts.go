package vnet

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"
)

// Attempt is a guest's attempt to reach something that the network does not offer.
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

// journal holds the attempts, and the calls of OnAttempt and OnLease that are yet to be made.
type journal struct {
	attempts  []Attempt
	index     map[Attempt]int // by an attempt without its count and time
	callbacks []func()
	wake      chan struct{}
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
	queueCallback(j, n.config.OnAttempt, attempt)
}

func queueCallback[T Attempt | Lease](j *journal, callback func(T), event T) {
	if callback != nil {
		j.callbacks = append(j.callbacks, func() { callback(event) })
		signal(j.wake)
	}
}

// runCallbacks makes the queued calls outside the lock, so that a slow one delays no frame. It takes the lock.
func (n *Network) runCallbacks() {
	for n.ctx.Err() == nil {
		select {
		case <-n.ctx.Done():
		case <-n.journal.wake:
		}
		var callbacks []func()
		n.locked(func() { callbacks, n.journal.callbacks = n.journal.callbacks, nil })
		for _, callback := range callbacks {
			callback()
		}
	}
}
