package pxe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
)

// Server answers PXE clients on one interface.
type Server struct {
	Interface *net.Interface
	// Address is the interface's IPv4 address.
	Address netip.Addr
	// URL is the HTTP server's, without a trailing slash.
	URL     string
	Loaders Loaders
	// ProxyDHCP is off where the real DHCP server names the boot file.
	ProxyDHCP          bool
	Log                *slog.Logger
	Answers, Transfers prometheus.Counter

	conns map[int]*net.UDPConn
}

// InterfaceAddress returns the interface's first IPv4 address, or preferred if it has that.
func InterfaceAddress(link *net.Interface, preferred netip.Addr) (found netip.Addr, err error) {
	addresses, err := link.Addrs()
	for _, a := range addresses {
		prefix, _ := netip.ParsePrefix(a.String()) // the zero prefix is not IPv4
		if prefix.Addr().Is4() && (!found.IsValid() || prefix.Addr() == preferred) {
			found = prefix.Addr()
		}
	}
	if err == nil && !found.IsValid() {
		err = fmt.Errorf("the interface %s has no IPv4 address", link.Name)
	}
	return found, err
}

// Listen opens the ports. Unless Serve follows, call Close.
func (s *Server) Listen(ctx context.Context) error {
	ports := []int{tftpPort}
	if s.ProxyDHCP {
		ports = append(ports, dhcpPort, bootPort)
	}
	s.conns = map[int]*net.UDPConn{}
	for _, port := range ports {
		conn, err := s.listen(ctx, port)
		if errors.Is(err, os.ErrPermission) {
			err = fmt.Errorf("%w (run as root, or give imgforge the capability CAP_NET_BIND_SERVICE)", err)
		} else if errors.Is(err, syscall.EADDRINUSE) && port == dhcpPort {
			err = fmt.Errorf("%w (if this host is the DHCP server, let that name the boot file, and pass --no-dhcp)", err)
		}
		if err != nil {
			s.Close()
			return fmt.Errorf("answer PXE clients on %s: %w", s.Interface.Name, err)
		}
		s.conns[port] = conn
	}
	return nil
}

// listen opens a port without sharing it, because a DHCP server on this host would then miss its clients' renewals.
func (s *Server) listen(ctx context.Context, port int) (*net.UDPConn, error) {
	host := s.Address.String()
	if port == dhcpPort { // broadcasts reach only the wildcard
		host = ""
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var bindErr error
		err := raw.Control(func(fd uintptr) { bindErr = bindToInterface(int(fd), s.Interface) })
		return errors.Join(err, bindErr)
	}}
	conn, err := config.ListenPacket(ctx, "udp4", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// Close closes the ports.
func (s *Server) Close() {
	for _, conn := range s.conns {
		conn.Close()
	}
}

// Serve answers until ctx is done.
func (s *Server) Serve(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	files := s.newTFTP()
	for port, conn := range s.conns {
		if port == tftpPort {
			group.Go(func() error { return files.Serve(conn) })
		} else {
			group.Go(func() error { return s.serveDHCP(conn, port) })
		}
	}
	<-running.Done()
	s.Close()
	files.Shutdown()
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
