//go:build rig

package rig_test

import (
	"bytes"
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/cli"
	"github.com/imgforge/imgforge/internal/upstreamtest"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/testdata/rig"
)

//go:embed node-probe.sh
var nodeProbe string

const probeFragment = `variant: fcos
version: 1.5.0
storage:
  files:
    - {path: /etc/node-probe.sh, mode: 0644, contents: {local: node-probe.sh}}
systemd:
  units:
    - {name: serial-getty@ttyS0.service, mask: true}
    - name: probe.service
      enabled: true
      contents: |
        [Service]
        ExecStart=/usr/bin/bash /etc/node-probe.sh
        [Install]
        WantedBy=multi-user.target
`

// The pod prints the boot's ID once it has used CoreDNS and the API, both through their Services.
const toolboxAddon = `apiVersion: v1
kind: Pod
metadata: {name: toolbox, namespace: default}
spec:
  containers:
    - name: toolbox
      image: ` + rig.ToolboxImage + `
      command:
        - sh
        - -c
        - |
          until curl --silent --fail --max-time 10 --cacert /var/run/secrets/kubernetes.io/serviceaccount/ca.crt \
            https://kubernetes.default.svc/livez; do sleep 2; done
          cat /proc/sys/kernel/random/boot_id
          exec sleep 86400
`

// Nothing answers at the gateway or the name server.
const loneMaster = `network: {gateway: 10.0.2.2, dns: [10.0.2.53]}
nodes:
  - {name: m1, role: master, address: 10.0.2.21/24}
`

// project is a user's project of one master, with the rig as its upstream.
type project struct {
	dir      string
	rig      *rig.Rig
	upstream *upstreamtest.Upstream
}

// newProject appends more to cluster.yaml, whose last section is os.
func newProject(t *testing.T, payload, more string) project {
	t.Helper()
	t.Setenv("IMGFORGE_CACHE", t.TempDir())
	p := project{dir: t.TempDir(), rig: open(t)}
	p.upstream = p.rig.Serve(t)
	t.Cleanup(p.upstream.Close)
	p.upstream.WriteKey(p.dir)
	write(t, p.dir+"/cluster.yaml", "version: 1\npayload: "+payload+"\n"+loneMaster+p.rig.KubernetesYAML()+p.upstream.ClusterYAML()+more)
	write(t, p.dir+"/profiles/master.yaml", "version: 1\nbutane: [probe.bu]\n")
	write(t, p.dir+"/profiles/probe.bu", probeFragment)
	write(t, p.dir+"/profiles/node-probe.sh", nodeProbe)
	write(t, p.dir+"/addons/toolbox.yaml", toolboxAddon)
	return p
}

func (p project) imgforge(t *testing.T, args ...string) {
	t.Helper()
	var output bytes.Buffer
	if code := cli.Run(t.Context(), append([]string{"-C", p.dir}, args...), &output, &output); code != 0 {
		t.Fatalf("imgforge %q exited with %d:\n%s", args, code, &output)
	}
}

// machine boots the rendered master from a disk, with no way out unless it is given NICs.
func (p project) machine(disk string, nics ...qemu.NIC) qemu.Config {
	return qemu.Config{MemoryMiB: 4096, Ignition: p.dir + "/out/m1.ign", Disks: []qemu.Disk{{Path: disk, Format: "qcow2"}}, NICs: nics}
}

// overlay returns a new disk that starts as a copy of a qcow2 file.
func overlay(t *testing.T, base string) string {
	t.Helper()
	disk := filepath.Join(t.TempDir(), "disk.qcow2")
	run(t, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", base, disk)
	return disk
}

// bootNode runs a master until its pod works, checks it, and cuts the power.
func bootNode(t *testing.T, machine qemu.Config, first bool) facts {
	t.Helper()
	found := bootAndCut(t, machine)
	t.Logf("seconds from the kernel's start: multi-user %s, API %s, Ready %s, pod %s\npods: %s",
		found["at-multi-user"], found["at-api"], found["at-ready"], found["at-pod"], found["pods"])
	if strings.Contains(found["cmdline"], "ignition.firstboot") != first {
		t.Errorf("want a first boot: %t; the kernel's arguments: %s", first, found["cmdline"])
	}
	found.want(t, facts{
		"state": "^running$", "failed": "^$", "restarts": "^0$", "toolbox": "^ok[-0-9a-f]{36}$",
		"node": `^m1 +Ready +control-plane\S* +\S+ +v` + rig.KubernetesVersion + ` +10\.0\.2\.21 `,
	})
	for _, pod := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns"} {
		found.want(t, facts{"pods": "kube-system +" + pod + `-\S+ +1/1 +Running `})
	}
	return found
}

func TestRigImageNodeIsReady(t *testing.T) {
	p := newProject(t, "image", "")
	p.imgforge(t, "lock")
	p.imgforge(t, "build", "--format", "oci")
	p.imgforge(t, "render")
	disk := overlay(t, p.rig.QEMUDisk)
	bakeDisk(t, p.rig, disk, p.dir+"/out/images/master.oci", "")
	machine := p.machine(disk)

	first := bootNode(t, machine, true)
	first.want(t, facts{"pulls": "^0$", "kubelet": "^/usr/bin/kubelet$"})

	second := bootNode(t, machine, false)
	second.want(t, facts{"pulls": "^0$", "uid": "^" + first["uid"] + "$"})
}

func TestRigExtensionNodeIsReady(t *testing.T) {
	p := newProject(t, "extension", "  extensionURL: "+guestURL+"\n")
	p.imgforge(t, "lock")
	p.imgforge(t, "build")
	p.imgforge(t, "render")
	nic := serving(t, map[string]string{"master.sysext.raw": p.dir + "/out/images/master.sysext.raw"})
	found := bootNode(t, p.machine(overlay(t, p.rig.QEMUDisk), nic), true)
	found.want(t, facts{"pulls": "^0$", "kubelet": "^/usr/bin/kubelet$"})
}

func TestRigDownloadNodeIsReady(t *testing.T) {
	p := newProject(t, "download", "")
	p.imgforge(t, "lock")
	// The guest knows the mirror by another address, which does not make the lock stale.
	cluster, err := os.ReadFile(p.dir + "/cluster.yaml")
	must(t, err)
	write(t, p.dir+"/cluster.yaml", strings.ReplaceAll(string(cluster), p.upstream.URL, guestURL))
	p.imgforge(t, "render")
	found := bootNode(t, p.machine(overlay(t, p.rig.QEMUDisk), leadingTo(t, p.upstream)), true)
	found.want(t, facts{"pulls": "^[1-9]", "kubelet": "^/var/usrlocal/bin/kubelet$"})
}
