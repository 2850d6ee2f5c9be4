package boottest

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/qemu/vnet"
)

// bootHost is the name of the test's own server on the private network.
const bootHost = "boot.imgforge.test"

// bootServer serves what the machines fetch as they boot.
type bootServer struct {
	*http.ServeMux
	address netip.Addr
	// atExtensionURL says that the network answers at os.extensionURL too.
	atExtensionURL bool
}

// urlFor prefers the address, which needs no name server.
func (s bootServer) urlFor(m *machine) string {
	main := m.node.Connections[0]
	if main.DHCP || slices.ContainsFunc(main.Addresses, func(a netip.Prefix) bool { return a.Addr().Is4() }) {
		return "http://" + s.address.String()
	}
	return "http://" + bootHost
}

func (c *Cluster) startNetwork() (err error) {
	config := vnet.Config{Arch: c.project.OS.Architecture().String(), Internet: c.options.Internet, OnAttempt: c.attempted}
	for _, m := range c.machines {
		config.Interfaces = append(config.Interfaces, m.interfaces...)
	}
	k := c.project.Kubernetes
	if vip, err := netip.ParseAddr(k.Endpoint.Host); err == nil && k.VIP {
		config.Shared = []netip.Addr{vip}
	}
	owner := c.endpointOwner()
	config.OnLease = func(lease vnet.Lease) {
		if owner != nil && lease.Guest == owner.name && !owner.node.Address().IsValid() {
			address, _ := c.network.Address(owner.name)
			_ = c.network.AddName(k.Endpoint.Host, address) // fails only until the main interface has its lease
		}
	}
	c.network, err = vnet.Start(c.ctx, config)
	if errors.Is(err, errors.ErrUnsupported) {
		return diag.Errorf(diag.Pos{}, "cannot-test", "%v", err).Err()
	} else if err != nil {
		return err
	}
	c.onClose(c.network.Close)
	go func() {
		<-c.network.Done()
		c.alarm.raise(c.network.Err())
	}()
	if err := c.serveEndpoint(owner); err != nil {
		return err
	}
	if err := c.relayMirrors(); err != nil {
		return err
	}
	c.serveExtensionURL()
	return c.serveBoot()
}

// endpointOwner returns the machine whose name or address the endpoint is, or nil.
func (c *Cluster) endpointOwner() *machine {
	host := c.project.Kubernetes.Endpoint.Host
	address, notAddress := netip.ParseAddr(host)
	for _, m := range c.machines {
		named := notAddress != nil && (host == m.node.Name || strings.HasPrefix(host, m.node.Name+"."))
		if host != "" &&
			(named || slices.ContainsFunc(m.node.Addresses, func(a netip.Prefix) bool { return a.Addr() == address })) {
			return m
		}
	}
	return nil
}

// serveEndpoint stands in for the site's DNS or load balancer, where the endpoint needs one.
func (c *Cluster) serveEndpoint(owner *machine) (err error) {
	k := c.project.Kubernetes
	var masters []string
	for _, n := range c.project.Masters {
		masters = append(masters, net.JoinHostPort(n.Name, strconv.Itoa(k.Port)))
	}
	_, notAddress := netip.ParseAddr(k.Endpoint.Host)
	switch {
	case !c.machines[0].node.Role.Master:
	case k.Endpoint.Host == "":
		c.endpoint = masters
	case owner == nil && !k.VIP:
		c.endpoint = masters
		_, err = c.network.Balance(k.Endpoint.String(), masters...)
	case notAddress != nil && owner.node.Address().IsValid():
		err = c.network.AddName(k.Endpoint.Host, owner.node.Address())
		fallthrough
	default:
		c.endpoint = []string{k.Endpoint.String()}
	}
	return err
}

// serve answers HTTP on the private network, until that ends.
func (c *Cluster) serve(address string, handler http.Handler) (netip.Addr, error) {
	listener, err := c.network.Listen(address)
	if err != nil {
		return netip.Addr{}, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(listener)
	c.onClose(func() { server.Close() })
	return addressOf(listener.Addr()), nil
}

func addressOf(a net.Addr) netip.Addr {
	at, _ := netip.ParseAddrPort(a.String())
	return at.Addr().Unmap()
}

func (c *Cluster) serveBoot() (err error) {
	c.server.ServeMux = http.NewServeMux()
	c.server.HandleFunc("GET /images/", c.serveExtension)
	c.server.address, err = c.serve(net.JoinHostPort(bootHost, "80"), c.server)
	return err
}

// serveExtension serves nothing else of the images, some of which hold keys.
func (c *Cluster) serveExtension(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	if !slices.ContainsFunc(c.machines, func(m *machine) bool { return imagerecord.Extension.Name(m.node.Role.Name) == name }) {
		http.NotFound(w, r)
		return
	}
	http.ServeFile(w, r, filepath.Join(imagerecord.Dir(c.options.OutDir), name))
}

// usesExtensionURL reports whether the node's config, as it ships, names os.extensionURL.
func (m *machine) usesExtensionURL() bool {
	return m.node.Role.Payload == layers.PayloadExtension && (m.boot == Disk || m.boot == ISO && media.Installs(m.node))
}

// serveExtensionURL answers at os.extensionURL, so that a disk's config need not change. That works only for plain HTTP.
func (c *Cluster) serveExtensionURL() {
	text := c.project.OS.ExtensionURL.Value
	if text == "" || !slices.ContainsFunc(c.machines, (*machine).usesExtensionURL) {
		return
	}
	u, err := url.Parse(text)
	if err == nil && u.Scheme == "http" && !isLoopback(u.Hostname()) {
		_, err = c.serve(hostAndPort(u), http.HandlerFunc(c.serveExtension))
		c.server.atExtensionURL = err == nil
	}
	if !c.server.atExtensionURL {
		c.notef("notice: the test cannot answer at os.extensionURL, so its configs name a server of its own")
	}
}

// contactLag lets the journal speak first, as it knows which image is being pulled, or which unit excuses the attempt.
const contactLag = 15 * time.Second

func (c *Cluster) attempted(attempt vnet.Attempt) {
	m, err := c.machine(attempt.Guest)
	if err != nil {
		return
	}
	if contact, _ := c.site.judge(m, attempt); contact.Verdict != Forbidden {
		return
	}
	go func(l *life) {
		if !pause(c.ctx, contactLag) || l.latest() == nil {
			return
		}
		if contact, _ := c.site.judge(m, attempt); contact.Verdict == Forbidden {
			c.fail(m, l, l.latest().forbidden(contact))
		}
	}(m.current())
}

// contacts returns a machine's attempts to reach out.
func (c *Cluster) contacts(name string) (contacts []Contact) {
	m, _ := c.machine(name)
	for _, attempt := range c.attempts() {
		if contact, matters := c.site.judge(m, attempt); matters && attempt.Guest == name {
			contacts = append(contacts, contact)
		}
	}
	return contacts
}
