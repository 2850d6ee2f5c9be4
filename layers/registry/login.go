package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/imgforge/imgforge/internal/fetch"
)

// login returns the transport for a repository. All requests share it, so that they log in only once.
func (p *Puller) login(repository name.Repository) http.RoundTripper {
	found, _ := p.logins.LoadOrStore(repository.Name(), &loginTransport{puller: p, repository: repository})
	return found.(*loginTransport)
}

// loginTransport authenticates on first use, so that a cache hit needs no network and a
// failed handshake is retried like any other request.
type loginTransport struct {
	puller     *Puller
	repository name.Repository
	mu         sync.Mutex
	ready      http.RoundTripper
	unreadable error // why the project's login is not used, if it has one
}

func (l *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ready, err := l.handshake(request.Context())
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return nil, l.refusal(refusal.StatusCode)
	} else if err != nil {
		return nil, err
	}
	response, err := ready.RoundTrip(request.Clone(request.Context()))
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		response.Body.Close()
		return nil, l.refusal(response.StatusCode)
	}
	return response, err
}

func (l *loginTransport) refusal(status int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unreadable == nil {
		return fetch.StatusError(status)
	}
	return fmt.Errorf("%w; the login in `registryLogins` could not be used: %v", fetch.StatusError(status), l.unreadable)
}

// authenticator returns the project's login. If there is none or it cannot be read, as in CI without a key to the secrets,
// it returns podman's or docker's. The registry may well need none.
func (l *loginTransport) authenticator(ctx context.Context) (authn.Authenticator, error) {
	if l.puller.Login != nil {
		user, password, err := l.puller.Login(ctx, strings.Replace(l.repository.Name(), name.DefaultRegistry, "docker.io", 1))
		if err == nil && user != "" {
			return &authn.Basic{Username: user, Password: password}, nil
		}
		l.unreadable = err
	}
	return authn.Resolve(ctx, Keychain{}, l.repository)
}

func (l *loginTransport) handshake(ctx context.Context) (http.RoundTripper, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ready != nil {
		return l.ready, nil
	}
	auth, err := l.authenticator(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the registry's credentials: %v", err)
	}
	l.ready, err = transport.NewWithContext(ctx, l.repository.Registry,
		auth, l.puller.Client.Transport(), []string{l.repository.Scope(transport.PullScope)})
	return l.ready, err
}
