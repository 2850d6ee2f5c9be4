package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// Source is one place that may have a file.
type Source struct {
	URL    string
	Accept string
	// Transport, if set, wraps the client's own, as a registry's login does.
	Transport http.RoundTripper
}

// Sources yields places in the order in which to try them. It runs only on a
// cache miss, and only as far as needed, so it may itself use the network.
type Sources = iter.Seq[Source]

// URLs returns plain sources.
func URLs(urls ...string) Sources {
	return func(yield func(Source) bool) {
		for _, u := range urls {
			if !yield(Source{URL: u}) {
				return
			}
		}
	}
}

// StatusError is an HTTP answer other than success.
type StatusError int

func (e StatusError) Error() string {
	text := fmt.Sprintf("%d %s", int(e), http.StatusText(int(e)))
	if e == http.StatusUnauthorized {
		text += " (logins come from ~/.netrc, and for registries from `podman login` or `docker login`)"
	}
	return text
}

// Failure says why each source failed.
type Failure struct {
	name   string
	urls   []string
	causes []error
}

func (f *Failure) Error() string {
	var b strings.Builder
	b.WriteString("cannot fetch " + f.name)
	for i, cause := range f.causes {
		fmt.Fprintf(&b, "\n  %s: %s", diag.Printable(f.urls[i]), describe(cause))
	}
	return b.String()
}

// IsNotFound reports whether every source answered that it has no such file.
// Object stores say so with 403.
func IsNotFound(err error) bool {
	f, ok := errors.AsType[*Failure](err)
	if !ok {
		return false
	}
	for _, cause := range f.causes {
		if status, _ := errors.AsType[StatusError](cause); status != http.StatusNotFound &&
			status != http.StatusGone && status != http.StatusForbidden {
			return false
		}
	}
	return true
}

func describe(err error) string {
	// A url.Error repeats the address, which after a redirect may hold a token.
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return err.Error() + " (IMGFORGE_CA_FILE names a private authority)"
	}
	return diag.Printable(err.Error())
}

// attempts is how often one source is tried without getting any further.
const attempts = 4

// errAdvanced marks a failed attempt that still got more of the file.
var errAdvanced = errors.New("the download was cut")

// firstOf runs try on each source in turn, with retries, until it succeeds. If
// a source had the wrong content, that is the error, as it matters most.
func (c *Client) firstOf(ctx context.Context, name string, sources Sources, try func(Source) error) error {
	failure := &Failure{name: name}
	var rejected error
	for source := range sources {
		err := c.retry(ctx, func() error { return try(source) })
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isLocal(err):
			return fmt.Errorf("store %s in the cache: %w", name, err)
		case isRejection(err) && rejected == nil:
			rejected = err
		}
		failure.urls, failure.causes = append(failure.urls, source.URL), append(failure.causes, err)
	}
	if rejected != nil {
		return rejected
	}
	return failure
}

func (c *Client) retry(ctx context.Context, try func() error) error {
	for failures := 0; ; {
		err := try()
		if errors.Is(err, errAdvanced) {
			failures = 0
		}
		failures++
		if err == nil || failures == attempts || !isTransient(err) {
			return err
		}
		select {
		case <-time.After(c.backoff << (failures - 1)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// isLocal reports a fault of this machine, such as a full disk, that no other
// source can mend.
func isLocal(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func isRejection(err error) bool {
	_, ok := errors.AsType[diag.List](err)
	return ok
}

func isTransient(err error) bool {
	if status, ok := errors.AsType[StatusError](err); ok {
		return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	}
	if _, tooLong := errors.AsType[longPauseError](err); tooLong {
		return false
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return false
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !isLocal(err) && !isRejection(err) && !errors.Is(err, http.ErrSchemeMismatch) && err != errDowngrade
}

func (c *Client) httpClient(source Source) *http.Client {
	client := &http.Client{Transport: source.Transport}
	if client.Transport == nil {
		client.Transport = c.transport
	}
	return client
}

func notCached(name string) error {
	return diag.Errorf(diag.Pos{}, "offline", "%s is not in the cache, and --offline forbids fetching it", name).
		WithHint("run without --offline, or bring it with `imgforge bundle create` and `imgforge bundle load`").Err()
}
