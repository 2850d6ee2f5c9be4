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

// deliver sends a config, and reports whether it may have arrived whole. A write
// succeeds once the bytes are in our own kernel, so it ends the connection and
// asks TCP: a client that is gone leaves bytes unacknowledged, and one that closes
// without reading all of them resets the connection. In doubt the answer is yes,
// as no would release the config again.
func (s *Server) deliver(w http.ResponseWriter, config []byte) (arrived bool) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return false
	}
	if err := conn.SetDeadline(time.Now().Add(s.Patience)); err != nil {
		conn.Close()
		return false
	}
	carrier := conn
	if secure, ok := conn.(*tls.Conn); ok {
		carrier = secure.NetConn()
	}
	// Not conn: TLS's goodbye would be left unread, and so look like a cut.
	defer carrier.Close()
	head := "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nCache-Control: no-store\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
	_, err = conn.Write(append(fmt.Appendf(nil, head, jsonText[0], len(config)), config...))
	tcp, ok := carrier.(*net.TCPConn)
	if !ok {
		return err == nil
	}
	arrived = err == nil && s.confirm(tcp)
	if !arrived {
		_ = tcp.SetLinger(0) // so that the rest does not arrive after all
	}
	return arrived
}

// confirm waits for the peer to take all that was written and to close.
func (s *Server) confirm(conn *net.TCPConn) bool {
	deadline := time.Now().Add(s.Patience)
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
