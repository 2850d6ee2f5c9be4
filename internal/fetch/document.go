package fetch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/diag"
)

var errDowngrade = errors.New("it redirects to plain HTTP, which cannot be trusted for this file")

// MaxDocument bounds a Document's size.
const MaxDocument = 32 << 20

// Document is a small file of unknown digest that may change: an index, a key,
// a checksum list.
type Document struct {
	// Name identifies the document wherever it comes from: its upstream URL, say.
	Name    string
	Sources Sources
	// Verify, if set, must accept the content. If it does not, the next source is tried.
	Verify func(data []byte) error
}

// Document fetches d again at every call. If the client is offline, it
// returns the last copy that was fetched.
func (c *Client) Document(ctx context.Context, d Document) ([]byte, error) {
	if d.Verify == nil {
		d.Verify = func([]byte) error { return nil }
	}
	if c.offline {
		data, err := os.ReadFile(filepath.Join(c.dir, documentsDir, documentKey(d.Name)))
		if err != nil {
			return nil, notCached(d.Name)
		}
		return data, d.Verify(data)
	}
	var data []byte
	err := c.trySources(ctx, d.Name, d.Sources, func(source Source) (err error) {
		if data, err = c.read(ctx, source); err != nil {
			return err
		}
		return d.Verify(data)
	})
	if err != nil {
		return nil, err
	}
	return data, c.writeDocument(documentKey(d.Name), data)
}

func (c *Client) read(ctx context.Context, source Source) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.URL, nil)
	if err != nil {
		return nil, err
	}
	if source.Accept != "" {
		request.Header.Set("Accept", source.Accept)
	}
	response, err := c.httpClient(source).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	// A document has no known digest, so only TLS authenticates it. No redirect may therefore leave HTTPS.
	for hop := response; request.URL.Scheme == "https" && hop != nil && hop.Request.Response != nil; hop = hop.Request.Response {
		if hop.Request.URL.Scheme != "https" {
			return nil, errDowngrade
		}
	}
	if response.StatusCode != http.StatusOK {
		return nil, StatusError(response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, MaxDocument+1))
	if len(data) > MaxDocument {
		return nil, diag.Errorf(diag.Pos{}, "limit",
			"%s is larger than %d MiB, which no index or key file is", source.URL, MaxDocument>>20).Err()
	}
	return data, err
}
