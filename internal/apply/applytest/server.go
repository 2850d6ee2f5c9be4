package applytest

import (
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Server is an SSH server on loopback.
type Server struct {
	Address string

	mutex   sync.Mutex
	sockets []net.Conn
	down    bool
}

// Serve lets in the keys that authorized lists at the time, and runs their command lines.
func Serve(t testing.TB, hostKey string, authorized func() string, command func(line string) *exec.Cmd) *Server {
	t.Helper()
	signer, err := ssh.ParsePrivateKey([]byte(hostKey))
	must(t, err)
	config := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "core" || !strings.Contains(authorized(), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(signer)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := &Server{Address: listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); s.SetDown(true) })
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			s.admit(socket)
			go serve(socket, config, command)
		}
	}()
	return s
}

func (s *Server) admit(socket net.Conn) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.sockets = append(s.sockets, socket); s.down {
		socket.Close()
	}
}

// SetDown cuts every connection, and says whether new ones are cut too.
func (s *Server) SetDown(down bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, socket := range s.sockets {
		socket.Close()
	}
	s.sockets, s.down = nil, down
}

func serve(socket net.Conn, config *ssh.ServerConfig, command func(string) *exec.Cmd) {
	_, channels, requests, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if channel, requests, err := offer.Accept(); err == nil {
			go session(channel, requests, command)
		}
	}
}

func session(channel ssh.Channel, requests <-chan *ssh.Request, command func(string) *exec.Cmd) {
	defer channel.Close()
	var asked struct{ Line string }
	request := <-requests
	if request == nil || ssh.Unmarshal(request.Payload, &asked) != nil || request.Reply(true, nil) != nil {
		return
	}
	cmd := command(asked.Line)
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return
	}
	go func() { io.Copy(stdin, channel); stdin.Close() }()
	var status struct{ Code uint32 }
	if cmd.Run() != nil {
		status.Code = 1
	}
	channel.SendRequest("exit-status", false, ssh.Marshal(status))
}
