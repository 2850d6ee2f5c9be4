package apply

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/bash"
	"github.com/imgforge/imgforge/internal/diag"
)

//go:embed node
var scripts embed.FS

func script(name string) []byte {
	text, err := scripts.ReadFile("node/" + name)
	if err != nil {
		panic(err) // the names are constants
	}
	return text
}

const (
	dialTimeout    = time.Minute
	requestTimeout = 3 * time.Minute
)

// connection is a login on one node.
type connection struct{ client *ssh.Client }

// dial logs in, if the machine has the node's rendered host key.
func (c *Client) dial(ctx context.Context, t *Target) (*connection, error) {
	want, _, _, _, err := ssh.ParseAuthorizedKey([]byte(t.HostKey))
	if err != nil {
		return nil, fmt.Errorf("read the host key of %s: %w", t.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", t.Address)
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w (--address gives another address)", t.Name, err)
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	var stranger error
	conn, channels, requests, err := ssh.NewClientConn(socket, t.Address, &ssh.ClientConfig{
		User: c.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(c.Signers...)}, HostKeyAlgorithms: []string{want.Type()},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if !bytes.Equal(key.Marshal(), want.Marshal()) {
				stranger = diag.Errorf(diag.Pos{}, "host-key",
					"the machine at %s is not %s: its host key is %s, and the rendered one is %s",
					t.Address, t.Name, ssh.FingerprintSHA256(key), ssh.FingerprintSHA256(want)).
					WithHint("check the address; a machine that was booted from other secrets must be reinstalled").Err()
			}
			return stranger
		},
	})
	switch {
	case stranger != nil:
		return nil, stranger
	case err != nil && strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("log in to %s as %s: it accepts none of the %d SSH keys offered (--ssh-key names another)",
			t.Name, c.User, len(c.Signers))
	case err != nil:
		return nil, fmt.Errorf("log in to %s at %s: %w", t.Name, t.Address, err)
	}
	return &connection{ssh.NewClient(conn, channels, requests)}, nil
}

func (c *connection) close() { c.client.Close() }

// refusal is a request that the node has answered with a failure.
type refusal struct{ message string }

func (r refusal) Error() string { return r.message }

// request runs a request of remote.sh. If it takes too long, the connection is closed.
func (c *connection) request(ctx context.Context, data []byte, words ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, c.close)()
	session, err := c.client.NewSession()
	if err != nil {
		return nil, err
	}
	defer session.Close()
	var stdout, stderr bytes.Buffer
	session.Stdin = io.MultiReader(bytes.NewReader(script("etcd.sh")),
		bytes.NewReader(script("remote.sh")), bytes.NewReader(data))
	session.Stdout, session.Stderr = &stdout, &stderr
	err = session.Run("sudo -n bash -s -- " + bash.Join(words...))
	if _, failed := errors.AsType[*ssh.ExitError](err); failed {
		return nil, refusal{words[0] + ": " + diag.Printable(strings.TrimSpace(stderr.String()))}
	} else if errors.Is(err, io.EOF) && len(data) > 0 { // tar has not read its padding
		err = nil
	}
	return stdout.Bytes(), err
}
