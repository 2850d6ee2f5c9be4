package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

// deliver sends a config, and reports whether all of it may have arrived. A successful write shows only that the bytes
// are in this host's kernel, so deliver ends the connection and looks at its TCP state. A client that is gone leaves
// bytes unacknowledged, and one that closes without reading everything resets the connection. In doubt deliver reports
// true, because false lets the config be released again.
func (s *Server) deliver(w http.ResponseWriter, config []byte) (arrived bool) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return false
	}
	if err := conn.SetDeadline(time.Now().Add(s.Timeout)); err != nil {
		conn.Close()
		return false
	}
	transport := conn
	if secure, ok := conn.(*tls.Conn); ok {
		transport = secure.NetConn()
	}
	// Closing a TLS connection would send an alert. The client would leave that unread, which would look like a cut transfer.
	defer transport.Close()
	head := "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nCache-Control: no-store\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
	_, err = conn.Write(append(fmt.Appendf(nil, head, jsonText, len(config)), config...))
	tcp, ok := transport.(*net.TCPConn)
	if !ok {
		return err == nil
	}
	arrived = err == nil && s.confirm(tcp)
	if !arrived {
		_ = tcp.SetLinger(0) // Discard the unsent bytes, so that they cannot arrive after all.
	}
	return arrived
}

// confirm waits for the client to acknowledge all that was written and to close, and reports whether it did.
func (s *Server) confirm(conn *net.TCPConn) bool {
	deadline := time.Now().Add(s.Timeout)
	if conn.CloseWrite() != nil {
		return false
	}
	if _, err := io.Copy(io.Discard, conn); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	for {
		// Our FIN counts as a byte.
		switch waiting, failure := socketState(conn); {
		case failure != nil:
			return false
		case waiting <= 1:
			return true
		case time.Now().After(deadline):
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// socketState returns how many bytes the peer has not acknowledged, and what has
// broken the connection. Where the system does not say, both are zero.
func socketState(conn *net.TCPConn) (waiting int, failure error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, nil
	}
	_ = raw.Control(func(fd uintptr) {
		waiting = unacknowledged(int(fd))
		if code, _ := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR); code != 0 {
			failure = syscall.Errno(code)
		}
	})
	return waiting, failure
}
