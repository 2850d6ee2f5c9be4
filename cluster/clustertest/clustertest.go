// Package clustertest has SSH servers on loopback that stand in for nodes.
//
// This package is for imgforge's own tests, and may change in any release.
package clustertest

import (
	"crypto/ed25519"
	"io"
	"net"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/cluster"
)

// Handler runs a command, and returns its exit status.
type Handler func(command string, stdin io.Reader, stdout io.Writer) uint32

// Requests answers the requests of Conn.Stream. The function gets the request's name and arguments, joined by spaces.
func Requests(answer func(request string) string) Handler {
	return func(command string, stdin io.Reader, stdout io.Writer) uint32 {
		_, request, _ := strings.Cut(command, " -- ")
		if _, err := io.Copy(io.Discard, stdin); err != nil {
			return 1
		}
		if _, err := io.WriteString(stdout, answer(request)); err != nil {
			return 1
		}
		return 0
	}
}

// Node starts a server that lets anyone log in, and returns it as a target.
func Node(t testing.TB, name string, handle Handler) *cluster.Target {
	t.Helper()
	target, listener, key := listen(t, name)
	t.Cleanup(func() { listener.Close() })
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go serve(socket, config, handle)
		}
	}()
	return target
}

// DeadNode returns a target that hangs up on every connection.
func DeadNode(t testing.TB, name string) *cluster.Target {
	t.Helper()
	target, listener, _ := listen(t, name)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			socket.Close()
		}
	}()
	return target
}

func listen(t testing.TB, name string) (*cluster.Target, net.Listener, ssh.Signer) {
	t.Helper()
	_, private, _ := ed25519.GenerateKey(nil) // the default source of randomness does not fail
	key, err := ssh.NewSignerFromKey(private)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	hostKey := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))
	return &cluster.Target{Name: name, Address: listener.Addr().String(), HostKey: hostKey}, listener, key
}

func serve(socket net.Conn, config *ssh.ServerConfig, handle Handler) {
	defer socket.Close()
	_, channels, requests, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opening := range channels {
		channel, requests, err := opening.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var exec struct{ Command string }
			isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &exec) == nil
			_ = request.Reply(isExec, nil) // a client that has gone ends this loop
			if isExec {
				status := struct{ Status uint32 }{handle(exec.Command, channel, channel)}
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
				break
			}
		}
		channel.Close()
	}
}
