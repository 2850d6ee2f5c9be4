package vnet

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// AddName makes DNS answer for a name, at whatever server a guest asks.
func (n *Network) AddName(name string, addresses ...netip.Addr) error {
	if len(addresses) == 0 || slices.Contains(addresses, netip.Addr{}) {
		return fmt.Errorf("the name %s needs an address", name)
	}
	n.locked(func() { n.names[canonical(name)] = slices.Clone(addresses) })
	return nil
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// query is a guest's question.
type query struct {
	from     sender
	ends     ends
	header   dnsmessage.Header
	question dnsmessage.Question
}

func (n *Network) handleDNS(from sender, e ends, data []byte) {
	var parser dnsmessage.Parser
	header, err := parser.Start(data)
	if err != nil || header.Response {
		return
	}
	question, err := parser.Question()
	if err != nil {
		return
	}
	q, name := query{from, e, header, question}, canonical(question.Name.String())
	if addresses, ok := n.names[name]; ok {
		n.respond(q, dnsmessage.RCodeSuccess, addresses)
		return
	}
	// CoreDNS asks for the root to see whether its upstream server lives.
	if name == "" {
		n.respond(q, dnsmessage.RCodeSuccess, nil)
		return
	}
	n.record(from.guest, "dns", printable(name), 0)
	if n.config.Internet {
		go n.lookUpOutside(q)
	} else {
		n.respond(q, dnsmessage.RCodeNameError, nil)
	}
}

// printable keeps a guest's bytes from steering the terminal that shows them.
func printable(name string) string {
	quoted := fmt.Sprintf("%+q", name)
	return quoted[1 : len(quoted)-1]
}

// respond answers with those of the addresses that are of the type asked for.
func (n *Network) respond(q query, code dnsmessage.RCode, addresses []netip.Addr) {
	const mostAnswers = 8 // fit 512 bytes, so that no guest needs TCP
	message := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: q.header.ID, Response: true, RCode: code,
			RecursionDesired: q.header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{q.question},
	}
	header := dnsmessage.ResourceHeader{Name: q.question.Name, Class: dnsmessage.ClassINET, TTL: 60}
	for _, addr := range addresses {
		switch {
		case len(message.Answers) == mostAnswers:
		case addr.Is4() && q.question.Type == dnsmessage.TypeA:
			message.Answers = append(message.Answers,
				dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && q.question.Type == dnsmessage.TypeAAAA:
			message.Answers = append(message.Answers,
				dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	if data, err := message.Pack(); err == nil {
		n.sendPacket(q.from.station, q.ends.datagram(data))
	}
}
