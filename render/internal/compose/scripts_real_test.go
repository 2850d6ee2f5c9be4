//go:build real

package compose_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// inRoot returns the path of a copy of a node's script that finds /etc, /sys and /proc under root.
func inRoot(t *testing.T, root, script string) string {
	text := regexp.MustCompile(`([ >=])/(etc|sys|proc)/`).ReplaceAllString(read(t, root+script), "$1"+root+"/$2/")
	return write(t, filepath.Join(t.TempDir(), "script.sh"), "udevadm() { :; }\n"+text)
}

func TestRealHostnameScript(t *testing.T) {
	root := everyKind(t, "crio")["pool"].Tree(t)
	write(t, root+"/proc/sys/kernel/hostname", "localhost\n")
	write(t, root+"/etc/machine-id", "1\n")
	name := func() string {
		run(t, "", "bash", inRoot(t, root, "/etc/imgforge/hostname.sh"), "pool")
		got := read(t, root+"/etc/hostname")
		if !regexp.MustCompile(`^pool-[0-9a-f]{12}\n$`).MatchString(got) || read(t, root+"/proc/sys/kernel/hostname") != got {
			t.Fatalf("the name is %q", got)
		}
		return got
	}
	card := func(name, device, assigned, mac string) {
		dir := root + "/sys/class/net/" + name
		write(t, dir+"/addr_assign_type", assigned+"\n")
		write(t, dir+"/address", mac+"\n")
		if device != "" {
			target := filepath.Dir(write(t, root+"/sys/devices/"+device+"/uevent", ""))
			if err := os.Symlink(target, dir+"/device"); err != nil {
				t.Fatal(err)
			}
		}
	}
	card("lo", "", "0", "00:00:00:00:00:00")
	card("bmc", "pci0/usb1/1-1", "0", "02:00:00:00:00:01")
	card("random", "pci1", "1", "02:00:00:00:00:02")
	byMachineID := name()
	write(t, root+"/sys/class/dmi/id/product_uuid", "2\n")
	byUUID := name()
	write(t, root+"/etc/machine-id", "3\n") // as on the next live boot
	if byUUID == byMachineID || name() != byUUID {
		t.Errorf("without a card, the name does not follow the firmware's UUID")
	}
	card("eno1", "pci2", "0", "52:54:00:00:00:0b")
	card("eno2", "pci3", "0", "52:54:00:00:00:0a")
	if got := name(); got != "pool-52540000000a\n" {
		t.Errorf("the name is %q", got)
	}
}

func TestRealPayloadScript(t *testing.T) {
	root := render(t, "")["master"].Tree(t)
	issue := root + "/etc/issue.d/90-imgforge-payload.issue"
	check := func(payload string) (string, bool) {
		return try(t, "env", "PATH="+root+"/bin:/usr/bin:/bin", "bash",
			inRoot(t, root, "/etc/imgforge/check-payload.sh"), "master", payload, "present", "absent")
	}
	write(t, root+"/bin/present", "")
	for payload, advice := range map[string]string{"image": "imgforge build --role master",
		"extension": "systemd-sysext", "download": "imgforge-unpack"} {
		if out, ok := check(payload); ok || !strings.Contains(out, "Missing: absent.") ||
			!strings.Contains(out, advice) || read(t, issue) != out {
			t.Errorf("%s: success is %t:\n%s", payload, ok, out)
		}
	}
	write(t, root+"/bin/absent", "")
	out, ok := check("image")
	if _, err := os.Stat(issue); !ok || out != "" || err == nil {
		t.Errorf("the complaint outlasts its cause: %s", out)
	}
}
