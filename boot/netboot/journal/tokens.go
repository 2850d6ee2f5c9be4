package journal

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

const keyName = "netboot.key"

// Tokens returns a function that gives the secret with which a node's installer reports its success. The tokens derive
// from a stored key, because the server may restart during an install. The project's journal must have been opened.
func Tokens(ctx context.Context, dir string) (func(node string) string, error) {
	folder := filepath.Join(dir, Folder)
	unlock, err := atomicfile.Lock(ctx, folder)
	if err != nil {
		return nil, err
	}
	defer unlock()
	key, err := os.ReadFile(filepath.Join(folder, keyName))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) == 0 {
		key = []byte(rand.Text() + "\n")
		err = atomicfile.Write(filepath.Join(folder, keyName), key, 0o600)
	}
	if err != nil {
		return nil, err
	}
	return func(node string) string {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(node))
		return hex.EncodeToString(mac.Sum(nil)[:16])
	}, nil
}
