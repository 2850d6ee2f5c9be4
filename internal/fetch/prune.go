package fetch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Usage counts files in the cache.
type Usage struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Pruning chooses what Prune removes.
type Pruning struct {
	// UsedBefore spares whatever was written or used since.
	UsedBefore time.Time
	// Keep spares files by digest.
	Keep   map[string]bool
	DryRun bool
}

// Prune removes files, unfinished downloads and documents. It leaves alone any file that is not named by
// a digest, and waits for a download in progress to end.
func (c *Cache) Prune(ctx context.Context, p Pruning) (removed, kept Usage, err error) {
	for _, dir := range []string{filesDir, partialDir, documentsDir} {
		entries, err := os.ReadDir(filepath.Join(c.dir, dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return removed, kept, err
		}
		for _, entry := range entries {
			if !IsSHA256(entry.Name()) {
				continue
			}
			size, gone, err := c.pruneFile(ctx, dir, entry.Name(), p)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return removed, kept, err
			}
			usage := &kept
			if gone {
				usage = &removed
			}
			usage.Files++
			usage.Bytes += size
		}
	}
	return removed, kept, nil
}

func (c *Cache) pruneFile(ctx context.Context, dir, digest string, p Pruning) (size int64, gone bool, err error) {
	if !p.DryRun {
		unlock, err := c.lock(ctx, digest)
		if err != nil {
			return 0, false, err
		}
		defer unlock()
	}
	path := filepath.Join(c.dir, dir, digest)
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return 0, false, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	old := time.Unix(stat.Atim.Unix()).Before(p.UsedBefore) && time.Unix(stat.Mtim.Unix()).Before(p.UsedBefore)
	gone = old && !p.Keep[digest]
	if gone && !p.DryRun {
		err = os.Remove(path)
	}
	return stat.Size, gone, err
}
