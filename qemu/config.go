// Package qemu starts, watches and stops virtual machines.
//
// A machine never outlives the process that started it, even if that process
// is killed. It has no network unless it is given one, and it ends rather than
// reboots unless Config.AllowReboot is set. QEMU must be on the PATH.
package qemu

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// Config describes a machine. Its zero value is an x86_64 PC with nothing to boot.
type Config struct {
	Arch      string // x86_64 (default) or aarch64
	CPUs      int    // default 2
	MemoryMiB int    // default 2048
	// Accelerator is kvm, hvf or tcg. The default is what Accelerator finds.
	Accelerator string
	// UEFI boots through UEFI rather than BIOS. Its variables are not kept.
	// An aarch64 machine without a Kernel always does.
	UEFI bool

	// Kernel and Initrd are files to boot directly, with KernelArguments.
	Kernel, Initrd  string
	KernelArguments []string

	// Disks are tried for booting in order, and then the NICs marked Boot.
	Disks []Disk
	NICs  []NIC
	// Ignition is a file that Ignition reads on the platform qemu.
	Ignition string
	// AllowReboot lets the guest reboot. Otherwise Wait reports ErrRebooted.
	AllowReboot bool

	// Console receives the serial console's bytes as they come. Its errors are ignored.
	Console io.Writer
	// Args are further arguments for QEMU.
	Args []string
}

// Disk is a virtio disk or a CD-ROM.
type Disk struct {
	Path   string
	Format string // raw (default) or qcow2; never guessed, as a guest could forge it
	Serial string // the guest finds a disk as /dev/disk/by-id/virtio-SERIAL
	CDROM  bool
	// ReadOnly shows the guest a write-protected disk.
	ReadOnly bool
	// Snapshot lets the guest write, but leaves the file as it was.
	Snapshot bool
}

// NIC is a virtio network card.
type NIC struct {
	MAC  string
	Boot bool // offer network boot
	// Backend is a value for QEMU's -netdev, without an id. The default,
	// "user,restrict=on", answers DHCP and leads nowhere.
	Backend string
	// Socket is a connected stream or datagram socket to use instead of a
	// Backend. The caller may close it once Start has returned.
	Socket *os.File
}

// The descriptors that QEMU inherits: the monitor's, then the NICs' sockets.
const monitorFD = 3

// command returns QEMU's arguments, and the files that must follow the monitor's.
func (c Config) command(arch architecture) (args []string, files []*os.File, err error) {
	accel, cpu := c.Accelerator, "host"
	if accel == "tcg" {
		accel, cpu = "tcg,thread=multi", arch.emulatedCPU
	}
	args = []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio", "-S",
		"-chardev", "socket,id=monitor,fd=" + strconv.Itoa(monitorFD), "-mon", "monitor,mode=control",
		"-machine", arch.machine, "-accel", accel, "-cpu", cpu,
		"-smp", strconv.Itoa(cmp.Or(c.CPUs, 2)), "-m", strconv.Itoa(cmp.Or(c.MemoryMiB, 2048)),
		"-device", "virtio-rng-pci",
	}
	if !c.AllowReboot {
		args = append(args, "-no-reboot")
	}
	boot, err := c.bootArgs(arch)
	if err != nil {
		return nil, nil, err
	}
	nics, files, err := c.nicArgs()
	if err != nil {
		return nil, nil, err
	}
	for _, more := range [][]string{boot, c.diskArgs(), nics, c.Args} {
		args = append(args, more...)
	}
	return args, files, nil
}

func (c Config) bootArgs(arch architecture) (args []string, err error) {
	if c.UEFI || !arch.hasBIOS && c.Kernel == "" {
		if args, err = arch.uefiArgs(); err != nil {
			return nil, err
		}
	}
	if c.Kernel != "" {
		args = append(args, "-kernel", c.Kernel, "-append", strings.Join(c.KernelArguments, " "))
		if c.Initrd != "" {
			args = append(args, "-initrd", c.Initrd)
		}
	} else if c.Initrd != "" || len(c.KernelArguments) > 0 {
		return nil, fmt.Errorf("an initrd and kernel arguments need a kernel")
	}
	if c.Ignition != "" {
		args = append(args, "-fw_cfg", "name=opt/com.coreos/config,file="+escape(c.Ignition))
	}
	return args, nil
}

func (c Config) diskArgs() (args []string) {
	for i, disk := range c.Disks {
		id := "disk" + strconv.Itoa(i)
		// Naming the driver keeps a colon in the path from being read as a protocol.
		drive := fmt.Sprintf("if=none,id=%s,format=%s,file.driver=file,file.filename=%s",
			id, escape(cmp.Or(disk.Format, "raw")), escape(disk.Path))
		switch {
		case disk.CDROM || disk.ReadOnly:
			drive += ",readonly=on"
		case disk.Snapshot:
			drive += ",snapshot=on"
		default:
			drive += ",discard=unmap"
		}
		device := "virtio-blk-pci"
		if disk.CDROM {
			args = append(args, "-device", "virtio-scsi-pci,id=bus-"+id)
			device = "scsi-cd,bus=bus-" + id + ".0"
		}
		device += fmt.Sprintf(",drive=%s,bootindex=%d", id, 1+i)
		if disk.Serial != "" {
			device += ",serial=" + escape(disk.Serial)
		}
		args = append(args, "-drive", drive, "-device", device)
	}
	return args
}

func (c Config) nicArgs() (args []string, files []*os.File, err error) {
	for i, nic := range c.NICs {
		id := "net" + strconv.Itoa(i)
		backend := cmp.Or(nic.Backend, "user,restrict=on")
		if nic.Socket != nil {
			if nic.Backend != "" {
				return nil, nil, fmt.Errorf("NIC %d has both a backend and a socket", i)
			}
			files = append(files, nic.Socket)
			backend = "socket,fd=" + strconv.Itoa(monitorFD+len(files))
		}
		device := "virtio-net-pci,netdev=" + id
		if nic.MAC != "" {
			device += ",mac=" + escape(nic.MAC)
		}
		if nic.Boot {
			device += ",bootindex=" + strconv.Itoa(1+len(c.Disks)+i)
		} else {
			device += ",romfile="
		}
		args = append(args, "-netdev", backend+",id="+id, "-device", device)
	}
	return args, files, nil
}

// escape keeps a value from adding options to one of QEMU's lists.
func escape(value string) string { return strings.ReplaceAll(value, ",", ",,") }
