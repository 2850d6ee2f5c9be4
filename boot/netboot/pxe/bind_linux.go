package pxe

import (
	"net"
	"syscall"
)

func bindToInterface(fd int, link *net.Interface) error { return syscall.BindToDevice(fd, link.Name) }
