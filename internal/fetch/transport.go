package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

var errOffline = errors.New("--offline forbids the network")

// transport adds logins, pauses and the stall timeout to HTTP requests, and refuses them all when offline.
type transport struct {
	base    *http.Transport
	logins  map[string]login
	stall   time.Duration
	offline bool
	pauses  *pauses
}

func newTransport(o Options) (*transport, error) {
	stall := cmp.Or(o.Stall, 30*time.Second)
	base := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: stall}).DialContext,
		TLSHandshakeTimeout:   stall,
		ResponseHeaderTimeout: stall,
		IdleConnTimeout:       time.Minute,
		MaxIdleConnsPerHost:   Parallel,
		ForceAttemptHTTP2:     true,
		// A digest covers the bytes as stored, even if the server labels a .gz file with Content-Encoding.
		DisableCompression: true,
	}
	if o.CAFile != "" {
		roots, err := rootsWith(o.CAFile)
		if err != nil {
			return nil, err
		}
		base.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	logins, err := readNetrc(o.Netrc)
	return &transport{base, logins, stall, o.Offline, &pauses{until: map[string]time.Time{}}}, err
}

func rootsWith(file string) (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	pem, err := os.ReadFile(file)
	if err == nil && !roots.AppendCertsFromPEM(pem) {
		err = errors.New("it holds no PEM certificate")
	}
	if err != nil {
		return nil, diag.Errorf(diag.Pos{File: file}, "ca-file", "cannot use IMGFORGE_CA_FILE: %v", err).Err()
	}
	return roots, nil
}

// RoundTrip sees each hop of a redirect, so a login goes only to its own host.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.offline {
		return nil, errOffline
	}
	if err := t.pauses.wait(request.Context(), request.URL.Host); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	request = request.Clone(ctx)
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "imgforge")
	}
	if l, ok := t.logins[request.URL.Hostname()]; ok && request.Header.Get("Authorization") == "" {
		request.SetBasicAuth(l.name, l.password)
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = &stallTimeoutBody{response.Body, ctx, cancel, t.stall}
	if err := t.pauses.record(request.URL.Host, response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// stallTimeoutBody ends a transfer whose server has gone silent.
type stallTimeoutBody struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	stall  time.Duration
}

func (b *stallTimeoutBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.stall, func() { b.cancel(fmt.Errorf("the server sent nothing for %s", b.stall)) })
	defer timer.Stop()
	n, err := b.body.Read(p)
	if err != nil && err != io.EOF && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}

func (b *stallTimeoutBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
