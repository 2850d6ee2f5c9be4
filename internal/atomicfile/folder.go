package atomicfile

import (
	"fmt"
	"os"
)

// TempDir makes a folder in dir for unfinished work. Sweep removes it if its
// maker does not.
func TempDir(dir string) (string, error) {
	temp, err := os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return "", fmt.Errorf("write to %s: %w", dir, cause(err))
	}
	return temp, nil
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error { return syncDir(dir) }
