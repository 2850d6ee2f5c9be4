package qemu

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestConsoleGivesPlainLines(t *testing.T) {
	raw := "\x1bc\x1b[?7l[\x1b[0;32m  OK  \x1b[0m] Started\r\n\r\n\x1b]104\x07\x1b]8;;file:x\x1b\\a\tb  \r\nlogin:"
	var copied bytes.Buffer
	c := newConsole(&copied)
	for i := range len(raw) { // an escape may be split between writes
		c.Write([]byte{raw[i]})
	}
	if lines, _, _ := c.since(0); !slices.Equal(lines, []string{"[  OK  ] Started", "a\tb"}) {
		t.Errorf("lines = %q", lines)
	}
	c.flush()
	if lines, _, _ := c.since(2); !slices.Equal(lines, []string{"login:"}) {
		t.Errorf("after flush, lines = %q", lines)
	}
	if copied.String() != raw {
		t.Errorf("copy = %q", copied.String())
	}
}

func TestConsoleForgetsOldLines(t *testing.T) {
	c := newConsole(nil)
	const total = 2*maxLines + 1
	for i := range total {
		fmt.Fprintln(c, i)
	}
	lines, next, _ := c.since(0)
	if len(lines) != maxLines+1 || next != total || lines[maxLines] != fmt.Sprint(total-1) {
		t.Errorf("%d lines, ending in %q; next is %d", len(lines), lines[len(lines)-1], next)
	}
}

func TestCommand(t *testing.T) {
	for name, test := range map[string]struct {
		config  Config
		want    []string
		without string
	}{
		"no network or reboot unless asked": {Config{}, []string{"-nodefaults", "-no-reboot"}, "-netdev"},
		"a default NIC leads nowhere": {Config{NICs: []NIC{{}}, AllowReboot: true},
			[]string{"-netdev user,restrict=on,id=net0"}, "-no-reboot"},
		"disks boot before NICs": {
			Config{Disks: []Disk{{Path: "a"}}, NICs: []NIC{{Boot: true}}},
			[]string{"drive=disk0,bootindex=1", "netdev=net0,bootindex=2"}, "romfile",
		},
		"sockets follow the monitor": {
			Config{NICs: []NIC{{Socket: os.Stdin}, {}, {Socket: os.Stdin}}},
			[]string{"socket,fd=4,id=net0", "socket,fd=5,id=net2"}, "bootindex",
		},
		"ports follow the NICs": {
			Config{NICs: []NIC{{Socket: os.Stdin}}, Ports: []Port{{"a,b", os.Stdin}}},
			[]string{"socket,id=port0,fd=5", "chardev=port0,name=a,,b"}, "-smbios",
		},
		"credentials are encoded": {
			Config{Credentials: map[string]string{"unit": "a,\n"}, Serial: "1,2"},
			[]string{"type=11,value=io.systemd.credential.binary:unit=YSwK", "type=1,serial=1,,2"}, "virtio-serial",
		},
	} {
		args, _, err := test.config.command(architectures[0], true)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		line := strings.Join(args, " ")
		for _, want := range test.want {
			if !strings.Contains(line, want) || strings.Contains(line, test.without) {
				t.Errorf("%s: want %q and no %q in %s", name, want, test.without, line)
			}
		}
	}
}

func TestCommandRefusesContradictions(t *testing.T) {
	for want, config := range map[string]Config{
		"needs the bus scsi":          {Disks: []Disk{{WWN: 1}}},
		"unknown bus":                 {Disks: []Disk{{Bus: "ide"}}},
		"need a kernel":               {Initrd: "initrd"},
		"both a backend and a socket": {NICs: []NIC{{Backend: "user", Socket: os.Stdin}}},
	} {
		if _, _, err := config.command(architectures[0], true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestStartNamesWhatIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for arch, want := range map[string]string{"": "qemu-system-x86_64",
		"aarch64": "qemu-system-aarch64", "arm": "unknown architecture"} {
		if _, err := Start(t.Context(), Config{Arch: arch}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", arch, err, want)
		}
	}
}
