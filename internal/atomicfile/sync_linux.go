package atomicfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFilesystem flushes the filesystem that holds dir.
func syncFilesystem(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return unix.Syncfs(int(d.Fd()))
}
