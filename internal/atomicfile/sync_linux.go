package atomicfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// SyncFilesystem makes durable all that was written to the filesystem that holds dir.
// For many files it is faster than flushing each.
func SyncFilesystem(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return unix.Syncfs(int(d.Fd()))
}
