//go:build lab

package lab_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/testdata/lab"
	"github.com/imgforge/imgforge/testdata/rig"
)

// saveSnapshot returns the path of a snapshot, which is outside the project.
func (c *cluster) saveSnapshot() string {
	c.t.Helper()
	file := filepath.Join(c.t.TempDir(), "etcd.db")
	c.imgforge(0, "etcd snapshot "+file)
	return file
}

func (c *cluster) revision(master string) int64 {
	c.t.Helper()
	var status struct{ Header struct{ Revision string } }
	must(c.t, c.askEtcd(master, "maintenance/status", "{}", &status))
	revision, err := strconv.ParseInt(status.Header.Revision, 10, 64)
	must(c.t, err)
	return revision
}

// restoreFromSurvivor goes on from m3, the only master that has data left.
func (c *cluster) restoreFromSurvivor(w *witness) {
	c.t.Helper()
	w.stop()
	file := filepath.Join(c.t.TempDir(), "survivor.db")
	c.nodes["m3"].Await("grep --quiet 'starting a new election' /var/log/pods/kube-system_etcd-*/etcd/*.log")
	contains(c.t, c.imgforge(0, "etcd snapshot "+file), "m3 is in no quorum")
	contains(c.t, c.imgforge(0, "etcd restore --yes "+file), "Start m3 from the snapshot", "Restored")
	w.start()
	w.verify(threeMasters...)
}

// backups runs the timer's service on the lone master of TestLabApply.
func backups(t *testing.T, p pair) {
	const run = "sleep 1; systemctl start imgforge-etcd-backup.service" // a file's name has the time in seconds
	contains(t, p.m1.Must("systemctl is-active imgforge-etcd-backup.timer; "+run+"; ls /var/backups/etcd"), "etcd-2")

	changed := p.copy(t)
	changed.write(siteBu, strings.Replace(p.read(siteBu), "  files:\n", `  files:
    - {path: /usr/local/bin/upload, mode: 0755, contents: {inline: "#!/bin/sh\ncp -a \"$1\" /run/\n"}}
`, 1))
	changed.set("kubernetes", `etcd: {backup: {keep: 2, path: "/var/site backups", then: /usr/local/bin/upload}}`)
	changed.imgforge(0, "apply --node m1 --yes")
	const count = `; ls '/var/site backups' | grep -c 'etcd-.*db'`
	if got := p.m1.Must(strings.Repeat(run+"; ", 3) + "test $(ls /run/etcd-*.db | wc -l) = 3" + count); got != "2" {
		t.Errorf("%s snapshots are kept", got)
	}
	file := filepath.Join(t.TempDir(), "timer.db")
	data, err := base64.StdEncoding.DecodeString(p.m1.Must("base64 $(ls /run/etcd-*.db | tail -n 1)"))
	must(t, err)
	must(t, os.WriteFile(file, data, 0o600))
	contains(t, p.imgforge(0, "etcd restore --dry-run "+file), "Start m1 from the snapshot")

	// The disk has room for a snapshot only if the oldest goes. Then it has none even so, and nothing is deleted.
	const fill = `cd '/var/site backups'; read -r total free < <(df --output=size,avail -B1 . | tail -n 1)
		oldest=$(ls | head -n 1); truncate --size=0 $oldest; fallocate --length=64M $oldest
		fallocate --length=$((free - total / 6 - 48 * 1024 * 1024)) /var/filler; `
	contains(t, p.m1.Must(fill+run+"; journalctl --unit=imgforge-etcd-backup"), "removed '/var/site backups/etcd-")
	_, err = p.m1.Run("fallocate --length=128M /var/more; " + run)
	if got := p.m1.Must("rm /var/filler /var/more; systemctl reset-failed" + count); got != "2" || err == nil {
		t.Errorf("%s snapshots are left on a full disk: %v", got, err)
	}
	changed.write(siteBu, p.read(siteBu))
	changed.write("cluster.yaml", p.read("cluster.yaml"))
	changed.imgforge(0, "apply --node m1 --yes")
}

func TestLongRestoreAfterEveryDiskIsLost(t *testing.T) {
	all := append([]string{"w1"}, threeMasters...)
	c := newCluster(t, all...)
	c.powerOn(all...)
	c.awaitVoters(threeMasters...)
	c.awaitReady(all...)
	w := c.witness(threeMasters...)
	w.stop()
	// A large snapshot takes long enough to unpack for a running kubelet to kill the container that does it.
	for i := range 100 {
		body := fmt.Sprintf(`{"key":"bulk%04d","value":%q}`, i, strings.Repeat("bulk", 300_000))
		lab.Await(t, "a large write", func() error { return c.askEtcd("m1", "kv/put", body, new(any)) })
	}
	file := c.saveSnapshot()
	c.refuseBadSnapshots(file)
	must(t, c.askAPI(vip, configMaps, `{"metadata":{"name":"later"}}`, new(any)))

	// Onto running masters, with a kill before each phase, and a power cut where most of them have no data.
	restore := "etcd restore --yes " + file
	for _, phase := range []string{"unpacking", "stopping", "setting", "putting"} {
		c.killAt(restore, phase)
	}
	c.cutPower(threeMasters...)
	c.powerOn(threeMasters...)
	c.nodes["m2"].AwaitConsole("the cluster exists at m1")
	c.nodes["m3"].AwaitConsole("the cluster exists at m1")
	for _, phase := range []string{"starting", "waiting", "restarting", "cleaning"} {
		c.killAt(restore, phase)
	}
	if c.askAPI(addressOf("m3"), configMaps+"/later", "", new(any)) == nil {
		t.Error("a write from after the snapshot is still there")
	}
	must(t, c.askAPI(addressOf("m2"), configMaps, `{"metadata":{"name":"meanwhile"}}`, new(any)))
	contains(t, c.imgforge(0, restore), "Go on with an interrupted restore")
	must(t, c.askAPI(addressOf("m3"), configMaps+"/meanwhile", "", new(any)))
	contains(t, c.imgforge(1, restore), "was restored already", "--again")
	contains(t, c.nodes["m2"].Must("ls /var/lib/etcd/before-restore-*/member/snap"), "db")
	w.start()
	w.verify(threeMasters...)

	// Onto blank masters, which have formed an empty cluster.
	file = c.saveSnapshot()
	before := c.revision("m1")
	c.wipe(threeMasters...)
	c.powerOn(threeMasters...)
	c.awaitVoters(threeMasters...)
	c.imgforge(0, "etcd restore --yes "+file)
	if now := c.revision("m1"); now < before+1_000_000 {
		t.Errorf("the revision was %d, and is %d", before, now)
	}
	w.start()
	w.verify(threeMasters...)
	c.awaitReady(all...)
	c.runWorkload("w1")
}

// refuseBadSnapshots checks that a snapshot which is cut short, or of another cluster, stops nothing.
func (c *cluster) refuseBadSnapshots(file string) {
	c.t.Helper()
	const running = "crictl ps --quiet --name=etcd"
	before := c.nodes["m1"].Must(running)
	data, err := os.ReadFile(file)
	must(c.t, err)
	must(c.t, os.WriteFile(file+".short", data[:len(data)-4096], 0o600))
	contains(c.t, c.imgforge(1, "etcd restore --yes "+file+".short"), "cut short")
	contains(c.t, c.imgforge(1, "etcd snapshot "+file), "the file exists")

	fewer := c.copy(c.t)
	fewer.edit("cluster.yaml", "  - {name: m3, role: master, address: 192.0.2.13/24}\n", "")
	contains(c.t, fewer.imgforge(1, "etcd restore --yes "+file), "192.0.2.13:2380", "a second cluster")

	other := c.copy(c.t)
	for _, folder := range []string{"secrets", "pki", "out"} {
		other.remove(folder)
	}
	other.imgforge(0, "render")
	contains(c.t, other.imgforge(1, "etcd restore --yes "+file), "the snapshot is of another cluster")
	if now := c.nodes["m1"].Must(running); now != before {
		c.t.Errorf("etcd ran as %s, and runs as %s", before, now)
	}
}

// runWorkload starts a Deployment of one pod on a node, and waits for it.
func (c *cluster) runWorkload(node string) {
	c.t.Helper()
	pod := fmt.Sprintf(`{nodeSelector: {kubernetes.io/hostname: %s}, terminationGracePeriodSeconds: 1,
		containers: [{name: a, image: %q, command: [sleep, infinity]}]}`, node, rig.ToolboxImage)
	c.nodes["m1"].Await(`kubectl apply --filename=- <<<'---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: workload}, spec: {selector: {matchLabels: {app: workload}},
  template: {metadata: {labels: {app: workload}}, spec: ` + strings.ReplaceAll(pod, "\t", " ") + `}}}'`)
	c.nodes["m1"].Must("kubectl rollout status deployment/workload --timeout=" + lab.Timeout.String())
}
