package fetch

import (
	"context"
	"crypto"
	_ "crypto/sha512" // for Digest
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cavaliergopher/grab/v3"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fileinfo"
	"github.com/imgforge/imgforge/internal/progress"
)

// File is a download whose digest is known.
type File struct {
	Name   string // for messages
	SHA256 string
	// Other stands in for SHA256 where an index gives another kind of digest.
	Other   Digest
	Size    int64 // 0 if unknown
	Sources Sources
	// Verify, if set, must accept the file before it enters the cache, and runs on
	// a cache hit too.
	Verify func(path string) error
}

// Digest is a hash of any kind.
type Digest struct {
	Hash crypto.Hash
	Hex  string
}

func (f File) digest() Digest {
	if f.SHA256 != "" {
		return Digest{crypto.SHA256, f.SHA256}
	}
	return f.Other
}

func (d Digest) valid() bool {
	return d.Hash.Available() && len(d.Hex) == 2*d.Hash.Size() && strings.Trim(d.Hex, "0123456789abcdef") == ""
}

func (d Digest) kind() string { return strings.ToLower(strings.ReplaceAll(d.Hash.String(), "-", "")) }

// File returns the path of f in the cache, and downloads it if it is not there.
// The path ends in the file's sha256. The caller must not change the file.
func (c *Client) File(ctx context.Context, f File) (string, error) {
	if !f.digest().valid() {
		return "", diag.Errorf(diag.Pos{}, "bad-digest", "%s has no valid digest, so it cannot be fetched", f.Name).Err()
	}
	if f.Verify == nil {
		f.Verify = func(string) error { return nil }
	}
	if c.offline {
		if path, ok := c.find(f.digest()); ok {
			return path, f.Verify(path)
		}
		return "", notCached(f.Name)
	}
	path, filled, err := c.fill(ctx, f.digest(), func(partial string) error {
		err := c.trySources(ctx, f.Name, f.Sources, func(s Source) error { return c.download(ctx, f, s, partial) })
		if err == nil {
			err = f.Verify(partial)
		}
		// An interrupted download stays for the next run to resume. One with wrong content, or on a full disk, does not.
		if isBadContent(err) || isDiskError(err) {
			os.Remove(partial)
		}
		return err
	})
	if err == nil && !filled {
		err = f.Verify(path)
	}
	return path, err
}

// download completes the file at partial, and checks its digest. If it resumed an earlier download and the digest is
// wrong, the earlier bytes may be at fault, so it tries once more from the start.
func (c *Client) download(ctx context.Context, f File, source Source, partial string) error {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		before := sizeOf(partial)
		response, err := c.grab(ctx, f, source, partial)
		if status, ok := errors.AsType[grab.StatusCodeError](err); ok {
			err = StatusError(status)
		}
		switch {
		case errors.Is(err, grab.ErrBadChecksum), errors.Is(err, grab.ErrBadLength),
			err == StatusError(http.StatusRequestedRangeNotSatisfiable):
			wrong := mismatch(f, source, partial, err)
			if err := os.Remove(partial); err != nil && !os.IsNotExist(err) {
				return err
			}
			if before == 0 {
				return wrong
			}
		case err != nil && !isDiskError(err) && response != nil && response.DidResume && sizeOf(partial) > before:
			return fmt.Errorf("%w: %w", errCutWithProgress, err)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("the download was cut after %d bytes", sizeOf(partial))
		default:
			return err
		}
	}
}

func (c *Client) grab(ctx context.Context, f File, source Source, partial string) (*grab.Response, error) {
	request, err := grab.NewRequest(partial, source.URL)
	if err != nil {
		return nil, err
	}
	request = request.WithContext(ctx)
	request.Size, request.IgnoreRemoteTime, request.BufferSize = f.Size, true, 256<<10
	sum, _ := hex.DecodeString(f.digest().Hex)
	request.SetChecksum(f.digest().Hash.New(), sum, false)
	if source.Accept != "" {
		request.HTTPRequest.Header.Set("Accept", source.Accept)
	}
	response := (&grab.Client{HTTPClient: boundedClient{c.httpClient(source), f.Size}}).Do(request)
	follow(ctx, f.Name, response)
	return response, response.Err()
}

// follow reports a download's progress, and returns when it has ended.
func follow(ctx context.Context, name string, response *grab.Response) {
	task := progress.Start(ctx, name, response.Size())
	defer task.Done()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-response.Done:
			return
		case <-tick:
			task.Set(response.BytesComplete(), response.Size())
		}
	}
}

func mismatch(f File, source Source, partial string, cause error) error {
	problem := fmt.Sprintf("does not have the expected size of %d bytes", f.Size)
	if got, err := fileinfo.Digest(partial, f.digest().Hash.New()); err == nil && errors.Is(cause, grab.ErrBadChecksum) {
		problem = fmt.Sprintf("has %s %s, not the expected %s", f.digest().kind(), got, f.digest().Hex)
	}
	return diag.Errorf(diag.Pos{}, "digest-mismatch", "%s from %s %s", f.Name, source.URL, problem).
		WithHint("the server's file is damaged or was replaced, or the expected digest is wrong; nothing was kept").Err()
}

// boundedClient reads at most one byte more than the expected size, so that a server that sends no
// Content-Length cannot fill the disk.
type boundedClient struct {
	client *http.Client
	size   int64
}

func (b boundedClient) Do(request *http.Request) (*http.Response, error) {
	response, err := b.client.Do(request)
	if err == nil && b.size > 0 {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, b.size+1), response.Body}
	}
	return response, err
}

func sizeOf(path string) int64 {
	size, _ := fileinfo.Size(path)
	return size
}
