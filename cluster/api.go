package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/imgforge/imgforge/internal/bash"
	"github.com/imgforge/imgforge/internal/kubeclient"
)

// apiScript uses super-admin.conf, so it works even if someone has revoked admin.conf.
const apiScript = `
kube() {
  source /etc/imgforge/apply.env &&
    KUBECACHEDIR=/run/imgforge-kubectl kubectl --kubeconfig=/etc/kubernetes/super-admin.conf --server="$SERVER" "$@"
}
request_ready() { kube get --raw=/readyz --request-timeout=10s >/dev/null; }
request_metrics() { kube get --raw=/metrics --request-timeout=1m; }
request_access() {
  request_ready && kube config view --raw --minify --flatten --output=json | jq '.clusters[0].cluster + .users[0].user'
}
`

// APIServerReady asks a master whether its own API server is ready.
func (l Login) APIServerReady(ctx context.Context, master *Target) error {
	if _, err := l.Request(ctx, master, apiScript, "ready"); err != nil {
		return fmt.Errorf("the API server of %s is not ready: %w", master.Name, err)
	}
	return nil
}

// APIServerMetrics returns the metrics of a master's own API server, in Prometheus's text format.
func (l Login) APIServerMetrics(ctx context.Context, master *Target) (string, error) {
	metrics, err := l.Request(ctx, master, apiScript, "metrics")
	return string(metrics), err
}

// API returns a client of the Kubernetes API. It goes through SSH to a master whose API server is ready, and moves to
// the next when that one fails, so the endpoint need not be reachable from here. Call done when it is no longer needed.
func (l Login) API(masters []*Target) (client *kubeclient.Client, done func()) {
	t := &tunnel{login: l, masters: masters}
	transport := &http.Transport{DialTLSContext: t.dial, DisableKeepAlives: true}
	return kubeclient.New("kubernetes", &http.Client{Transport: transport, Timeout: 2 * time.Minute}), t.close
}

// tunnel connects to the API server of one master at a time, with that master's own credentials.
type tunnel struct {
	login   Login
	masters []*Target

	mutex  sync.Mutex
	conn   *Conn // nil while there is none
	server *url.URL
	config *tls.Config
}

func (t *tunnel) close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.disconnect()
}

func (t *tunnel) disconnect() {
	if t.conn != nil {
		t.conn.Close()
		t.conn = nil
	}
}

func (t *tunnel) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.conn != nil {
		if conn, err := t.handshake(ctx); err == nil {
			return conn, nil
		}
	}
	failures := []error{errors.New("no master's API server is ready")}
	for _, master := range t.masters {
		var conn net.Conn
		err := t.connect(ctx, master)
		if err == nil {
			conn, err = t.handshake(ctx)
		}
		if err == nil {
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", master.Name, err))
	}
	t.disconnect()
	return nil, errors.Join(failures...)
}

// connect logs in to a master, and fetches the address of its API server and the credentials for it.
func (t *tunnel) connect(ctx context.Context, master *Target) (err error) {
	t.disconnect()
	if t.conn, err = t.login.Dial(ctx, master); err != nil {
		return err
	}
	answer, err := t.conn.Request(ctx, apiScript, nil, "access")
	if err != nil {
		return err
	}
	var access struct {
		Server      string `json:"server"`
		Authority   []byte `json:"certificate-authority-data"`
		Certificate []byte `json:"client-certificate-data"`
		Key         []byte `json:"client-key-data"`
	}
	if err := json.Unmarshal(answer, &access); err != nil {
		return err
	}
	if t.server, err = url.Parse(access.Server); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(access.Certificate, access.Key)
	t.config = &tls.Config{ServerName: "kubernetes", RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	t.config.RootCAs.AppendCertsFromPEM(access.Authority)
	return err
}

func (t *tunnel) handshake(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	forwarded, err := t.conn.relay(ctx, t.server.Hostname(), t.server.Port())
	if err != nil {
		return nil, err
	}
	conn := tls.Client(forwarded, t.config)
	if err := conn.HandshakeContext(ctx); err != nil {
		forwarded.Close()
		return nil, err
	}
	return conn, nil
}

// relay connects to a port as the node sees it. Bash does the work, because SSH's own port forwarding may be turned off
// in sshd, and some releases of Fedora's SELinux policy deny it.
func (c *Conn) relay(ctx context.Context, host, port string) (net.Conn, error) {
	const script = `exec 3<>"/dev/tcp/$0/$1" || exit; cat <&0 >&3 2>&- & cat <&3; kill $!`
	defer context.AfterFunc(ctx, c.Close)()
	session, err := c.client.NewSession()
	if err != nil {
		return nil, err
	}
	local, remote := net.Pipe()
	session.Stdin, session.Stdout = remote, remote
	go func() {
		defer remote.Close()
		defer session.Close()
		_ = session.Run(bash.Join("bash", "-c", script, host, port)) // the caller sees the connection end
	}()
	return local, nil
}
