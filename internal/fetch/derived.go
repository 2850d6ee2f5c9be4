package fetch

import (
	"context"
	"crypto"
	"crypto/sha512"
	"fmt"
	"os"
)

// Derived returns the path of a cached file that is made on this machine. The recipe must name everything that
// the file is made from. If the cache lacks the file, one caller runs write while the others wait.
// write must not add to the cache itself, and the caller must not change the file.
func (c *Cache) Derived(ctx context.Context, recipe string, write func(path string) error) (string, error) {
	// No download has this kind of digest, so it can stand for the recipe.
	key := Digest{crypto.SHA512_256, fmt.Sprintf("%x", sha512.Sum512_256([]byte(recipe)))}
	path, _, err := c.fill(ctx, key, func(partial string) error {
		os.Remove(partial) // a killed process may have left one
		return removeOnError(partial, write(partial))
	})
	return path, err
}
