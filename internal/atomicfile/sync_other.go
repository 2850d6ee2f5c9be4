//go:build !linux

package atomicfile

import "syscall"

// syncFilesystem flushes every filesystem, as there is no call for just one.
func syncFilesystem(string) error { return syscall.Sync() }
