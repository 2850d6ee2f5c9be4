package distro

// Arch is a processor architecture. Its value is the name that uname, RPM and QEMU use.
type Arch string

// The architectures that nodes can have.
const (
	AMD64 Arch = "x86_64"
	ARM64 Arch = "aarch64"
)

// archFacts is what differs between architectures.
type archFacts struct {
	goName, systemdName string
	serialPort          string
	hasBIOS             bool
}

var architectures = map[Arch]archFacts{
	AMD64: {goName: "amd64", systemdName: "x86-64", serialPort: "ttyS0", hasBIOS: true},
	ARM64: {goName: "arm64", systemdName: "arm64", serialPort: "ttyAMA0"},
}

// ArchNamed returns the architecture that has this name in uname or in Go. It returns any other name as it is.
func ArchNamed(name string) Arch {
	for arch, facts := range architectures {
		if facts.goName == name {
			return arch
		}
	}
	return Arch(name)
}

// IsKnown reports whether nodes can have the architecture. The other methods are meaningful only if they can.
func (a Arch) IsKnown() bool { return a.GoName() != "" }

// String returns the name that uname, RPM and QEMU use: x86_64 or aarch64.
func (a Arch) String() string { return string(a) }

// GoName returns the name that Go and OCI images use: amd64 or arm64.
func (a Arch) GoName() string { return architectures[a].goName }

// SystemdName returns the name that systemd uses: x86-64 or arm64.
func (a Arch) SystemdName() string { return architectures[a].systemdName }

// SerialPort returns the kernel's name for the first serial port of a QEMU machine.
func (a Arch) SerialPort() string { return architectures[a].serialPort }

// HasBIOS reports whether a machine can boot without UEFI.
func (a Arch) HasBIOS() bool { return architectures[a].hasBIOS }
