package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

// The cache's folders. A new layout would take new names.
const (
	filesDir     = "sha256"
	partialDir   = "partial"
	documentsDir = "documents"
	locksDir     = "locks"
)

// sealed is the modification time of a verified file. Any write moves it, so a
// file that still has it need not be hashed again. The access time records use.
var sealed = time.Unix(1_000_000_000, 0)

// Cache is a folder of files named by their sha256.
type Cache struct{ dir string }

// Dir returns the cache's folder.
func (c *Cache) Dir() string { return c.dir }

// IsSHA256 reports whether s is 64 lower-case hexadecimal digits.
func IsSHA256(s string) bool {
	return len(s) == 2*sha256.Size && strings.Trim(s, "0123456789abcdef") == ""
}

// Lookup returns the path of the file with that digest, if it is there and intact.
func (c *Cache) Lookup(digest string) (string, bool) {
	if !IsSHA256(digest) {
		return "", false
	}
	path := filepath.Join(c.dir, filesDir, digest)
	info, err := os.Stat(path)
	if err != nil {
		return "", false
	}
	if !info.ModTime().Equal(sealed) {
		if got, err := hashFile(path); err != nil || got != digest {
			return "", false
		}
	}
	// This fails in a read-only cache, which is still good to read from.
	_ = os.Chtimes(path, time.Now(), sealed)
	return path, true
}

// Add copies content into the cache if it has the digest, and returns its path.
// It does not read content if the cache has the file already.
func (c *Cache) Add(ctx context.Context, name, digest string, content io.Reader) (string, error) {
	if !IsSHA256(digest) {
		return "", diag.Errorf(diag.Pos{}, "bad-digest", "%s has no valid sha256", name).Err()
	}
	path, _, err := c.fill(ctx, digest, func(partial string) error {
		got, err := copyTo(partial, content)
		if err == nil && got != digest {
			err = diag.Errorf(diag.Pos{}, "digest-mismatch", "%s has sha256 %s, not the expected %s", name, got, digest).Err()
		}
		if err != nil {
			os.Remove(partial)
		}
		return err
	})
	return path, err
}

// fill returns a cached file. If it is missing, write must leave the verified
// content at partial; no other process or goroutine works on it meanwhile.
func (c *Cache) fill(ctx context.Context, digest string, write func(partial string) error) (path string, filled bool, err error) {
	if path, ok := c.Lookup(digest); ok {
		return path, false, nil
	}
	unlock, err := c.lock(ctx, digest)
	if err != nil {
		return "", false, err
	}
	defer unlock()
	if path, ok := c.Lookup(digest); ok {
		return path, false, nil
	}
	partial, path := filepath.Join(c.dir, partialDir, digest), filepath.Join(c.dir, filesDir, digest)
	if err := write(partial); err != nil {
		return "", false, err
	}
	if err := publish(partial, path); err != nil {
		os.Remove(partial)
		return "", false, fmt.Errorf("store in the cache: %w", err)
	}
	return path, true, nil
}

// lock covers all digests that start alike. Lock files are then few enough never
// to be removed, which could let two processes hold one lock.
func (c *Cache) lock(ctx context.Context, digest string) (unlock func(), err error) {
	for _, dir := range []string{filesDir, partialDir, locksDir} {
		if err := os.MkdirAll(filepath.Join(c.dir, dir), 0o777); err != nil {
			return nil, fmt.Errorf("make the cache: %w", err)
		}
	}
	path := filepath.Join(c.dir, locksDir, digest[:3])
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o666)
	if err != nil {
		return nil, fmt.Errorf("lock the cache: %w", err)
	}
	f.Close()
	return atomicfile.Lock(ctx, path)
}

func publish(partial, path string) error {
	f, err := os.Open(partial)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close(), os.Chtimes(partial, time.Now(), sealed)); err != nil {
		return err
	}
	// The mode comes last, so that a kill never leaves a partial file unwritable.
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode()&0o444)
}

func copyTo(path string, content io.Reader) (digest string, err error) {
	f, err := os.Create(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(f, hash), content)
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(err, f.Close())
}

func hashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}
