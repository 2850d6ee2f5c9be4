//go:build !linux

package atomicfile

import "syscall"

// SyncFilesystem flushes every filesystem, as this system has no call that flushes just one.
func SyncFilesystem(string) error { return syscall.Sync() }
