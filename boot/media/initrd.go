package media

import (
	"bytes"
	"embed"
	"path"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/imgforge/imgforge/profiles"
)

//go:embed guest
var guestFiles embed.FS

// guest returns one of the files that run on a node or in the appliance.
func guest(name string) []byte {
	data, err := guestFiles.ReadFile("guest/" + name)
	if err != nil {
		panic(err)
	}
	return data
}

// diskPatience is how many seconds a machine waits for its disk to appear.
const diskPatience = "30"

// diskSettings returns what the guest's scripts read, a value to a line: the disk, then more.
func diskSettings(d profiles.Disk, more ...string) []byte {
	kind, value := "path", d.Path.Value
	if d.Serial.IsSet() {
		kind, value = "serial", d.Serial.Value
	} else if d.WWN.IsSet() {
		kind, value = "wwn", d.WWN.Value
	}
	return []byte(strings.Join(append([]string{kind, value, diskPatience}, more...), "\n") + "\n")
}

func needsInitrd(n *profiles.Node) bool { return !Installs(n) && n.Disks.Var.IsSet() }

// Initrd returns the second initrd that a live node with /var on a disk must boot
// with, and nil for any other node. It holds no secret.
func Initrd(n *profiles.Node) []byte {
	if !needsInitrd(n) {
		return nil
	}
	return archive(varMembers(n))
}

func varMembers(n *profiles.Node) []member {
	if !needsInitrd(n) {
		return nil
	}
	return []member{
		{"etc/imgforge/find-disk.sh", guest("find-disk.sh")},
		{"etc/imgforge/var-disk.sh", guest("var-disk.sh")},
		{"etc/imgforge/var-disk", diskSettings(n.Disks.Var, "imgforge-var", "/etc/udev/rules.d/90-imgforge-var.rules")},
		{"etc/systemd/system/imgforge-var.service", guest("var-disk.service")},
		{"etc/systemd/system/ignition-disks.service.d/imgforge.conf", []byte("[Unit]\nRequires=imgforge-var.service\n")},
	}
}

// archive returns an uncompressed initrd. The kernel makes no folder that it does not list.
func archive(members []member) []byte {
	var out bytes.Buffer
	w := cpio.NewWriter(&out)
	add := func(name string, mode cpio.FileMode, data []byte) {
		// Nothing fails in memory.
		_ = w.WriteHeader(&cpio.Header{Name: name, Mode: mode, Size: int64(len(data))})
		_, _ = w.Write(data)
	}
	for _, dir := range parents(members) {
		add(dir, cpio.TypeDir|0o755, nil)
	}
	for _, m := range members {
		mode := cpio.FileMode(0o600) // NetworkManager ignores a keyfile that others can read
		if strings.HasPrefix(m.path, "etc/systemd/") {
			mode = 0o644 // and systemd warns of a unit that they cannot
		}
		add(m.path, cpio.TypeReg|mode, m.data)
	}
	_ = w.Close()
	return out.Bytes()
}

// parents returns the folders above the members, each before those inside it.
func parents(members []member) (dirs []string) {
	seen := map[string]bool{".": true}
	var visit func(string)
	visit = func(dir string) {
		if !seen[dir] {
			seen[dir] = true
			visit(path.Dir(dir))
			dirs = append(dirs, dir)
		}
	}
	for _, m := range members {
		visit(path.Dir(m.path))
	}
	return dirs
}
