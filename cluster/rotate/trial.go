package rotate

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/kube"
)

// trialUser has no rights but those of anyone who has logged in.
const trialUser = "imgforge-rotation-trial"

// trial is one request that shows whether a server accepts a credential. It is sent from a node.
type trial struct {
	from          *cluster.Target
	address, path string
	config        *tls.Config
	header        http.Header
	acceptedAs    []int // the HTTP statuses that only an accepted credential gets
}

var (
	ownServer = regexp.MustCompile(`(?m)^SERVER=https://(\S+)`)
	ownPeer   = regexp.MustCompile(`--initial-advertise-peer-urls=https://([^\s,]+)`)
)

// trialsOf returns a trial, still without a credential, for each port at which a master uses a subject.
func trialsOf(subject secrets.Subject, master *cluster.Target) []trial {
	at := func(address, path, serverName, authorities string) trial {
		config := &tls.Config{ServerName: serverName, RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM([]byte(master.Wanted["/etc/kubernetes/pki/"+authorities].Text))
		return trial{from: master, address: address, path: path, config: config, acceptedAs: []int{http.StatusOK}}
	}
	find := func(pattern *regexp.Regexp, file string) string {
		if match := pattern.FindStringSubmatch(master.Wanted[file].Text); match != nil {
			return match[1]
		}
		return "" // the user has replaced the file, and the trial fails
	}
	if subject == etcdCA {
		return []trial{at("127.0.0.1:2379", "/version", "localhost", "etcd/ca.crt"),
			at(find(ownPeer, diff.EtcdManifest), "/version", "localhost", "etcd/ca.crt")}
	}
	return []trial{at(find(ownServer, "/etc/imgforge/apply.env"), "/api", kube.ServerName, "ca.crt")}
}

// prepare gives a trial a credential that is made with the key.
func (p *Plan) prepare(ctx context.Context, t *trial, key secrets.Key) error {
	switch p.Subject {
	case frontProxyCA:
		t.header = http.Header{"X-Remote-User": {trialUser}}
		return t.present(key, "front-proxy-client")
	case secrets.ServiceAccount:
		token, err := p.tokenOf(ctx, key)
		t.header = http.Header{"Authorization": {"Bearer " + token}}
		return err
	}
	return t.present(key, trialUser)
}

// present has the trial send a certificate of an authority, even to a server that asks for other authorities only.
func (t *trial) present(authority secrets.Key, commonName string) error {
	credential, err := authority.Trial(commonName)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair([]byte(credential.CertificatePEM), []byte(credential.KeyPEM))
	t.config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return err
}

// run returns an error if the server gives neither answer, as when it is down.
func (t *trial) run(ctx context.Context, login cluster.Login) (accepted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := login.Dial(ctx, t.from)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	return t.send(ctx, func(ctx context.Context, _, address string) (net.Conn, error) { return conn.Forward(ctx, address) })
}

func (t *trial) send(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error)) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+t.address+t.path, nil)
	if err != nil {
		return false, err
	}
	if t.header != nil {
		request.Header = t.header
	}
	response, err := (&http.Transport{DialContext: dial, TLSClientConfig: t.config, DisableKeepAlives: true}).RoundTrip(request)
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" { // etcd refuses in the handshake
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if !slices.Contains(t.acceptedAs, response.StatusCode) && response.StatusCode != http.StatusUnauthorized {
		return false, fmt.Errorf("it answers %s", response.Status)
	}
	return response.StatusCode != http.StatusUnauthorized, nil
}

// tokenOf has the cluster issue a short-lived token, and signs the same claims with the key.
func (p *Plan) tokenOf(ctx context.Context, key secrets.Key) (string, error) {
	answer, err := p.api.Do(ctx, http.MethodPost, "/api/v1/namespaces/kube-public/serviceaccounts/default/token",
		[]byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","spec":{"expirationSeconds":600}}`))
	if err != nil {
		return "", err
	}
	var issued struct{ Status struct{ Token string } }
	_ = json.Unmarshal(answer, &issued) // the token is checked next
	parts := strings.Split(issued.Status.Token, ".")
	if len(parts) != 3 {
		return "", errors.New("the API has not issued a token")
	}
	return signToken(key, parts[1])
}

// signToken returns a JSON Web Token with claims that are encoded already.
func signToken(key secrets.Key, claims string) (string, error) {
	signer, err := key.Signer()
	if err != nil {
		return "", err
	}
	algorithm, hash, size := "RS256", crypto.SHA256, 0
	elliptic, isElliptic := signer.(*ecdsa.PrivateKey)
	if isElliptic {
		algorithm, size = "ES256", elliptic.Params().BitSize/8
		if size == 48 {
			algorithm, hash = "ES384", crypto.SHA384
		}
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(fmt.Appendf(nil, `{"alg":%q,"kid":%q}`, algorithm, keyID(key))) + "." + claims
	digest := hash.New()
	digest.Write([]byte(signed))
	if !isElliptic {
		signature, err := signer.Sign(rand.Reader, digest.Sum(nil), hash)
		return signed + "." + encode(signature), err
	}
	r, s, err := ecdsa.Sign(rand.Reader, elliptic, digest.Sum(nil))
	if err != nil {
		return "", err
	}
	return signed + "." + encode(append(r.FillBytes(make([]byte, size)), s.FillBytes(make([]byte, size))...)), nil
}
