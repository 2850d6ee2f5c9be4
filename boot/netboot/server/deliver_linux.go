package server

import "golang.org/x/sys/unix"

func unacknowledged(fd int) int {
	bytes, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	return bytes
}
