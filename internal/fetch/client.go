// Package fetch downloads files into a cache that is addressed by content, and
// that several processes can share. Nothing enters the cache unverified.
package fetch

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// Options configure a Client. Only Dir is required.
type Options struct {
	Dir     string
	Offline bool
	// CAFile holds PEM authorities to trust beside the system's.
	CAFile string
	// Netrc is a file of credentials by host. It need not exist.
	Netrc string
	// Stall is how long a server may stay silent. Default: 30 seconds.
	Stall time.Duration
	// Backoff is the pause before the first retry, doubled for each later one.
	// Default: half a second.
	Backoff time.Duration
}

// Parallel is how many downloads a client runs at once.
const Parallel = 6

// Client fetches files. It is safe for concurrent use.
type Client struct {
	*Cache
	offline   bool
	backoff   time.Duration
	transport *transport
	slots     chan struct{} // has an item for each running download
}

// New returns a client. It does not touch the cache's folder until it has to.
func New(o Options) (*Client, error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(o)
	if err != nil {
		return nil, err
	}
	return &Client{
		Cache:     &Cache{dir},
		offline:   o.Offline,
		backoff:   cmp.Or(o.Backoff, 500*time.Millisecond),
		transport: transport,
		slots:     make(chan struct{}, Parallel),
	}, nil
}

// FromEnvironment returns the options that the user's environment asks for.
func FromEnvironment() (Options, error) {
	o := Options{Dir: os.Getenv("IMGFORGE_CACHE"), CAFile: os.Getenv("IMGFORGE_CA_FILE"), Netrc: os.Getenv("NETRC")}
	if home, err := os.UserHomeDir(); err == nil && o.Netrc == "" {
		o.Netrc = filepath.Join(home, ".netrc")
	}
	if o.Dir == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return o, fmt.Errorf("find a folder for the cache (set IMGFORGE_CACHE): %w", err)
		}
		o.Dir = filepath.Join(dir, "imgforge")
	}
	return o, nil
}

// Offline reports whether the client must not use the network.
func (c *Client) Offline() bool { return c.offline }

// Transport returns a transport that honours proxies, private certificate authorities, the netrc file,
// the stall timeout, Retry-After and Offline.
func (c *Client) Transport() http.RoundTripper { return c.transport }

// Close releases the client's connections.
func (c *Client) Close() { c.transport.base.CloseIdleConnections() }
