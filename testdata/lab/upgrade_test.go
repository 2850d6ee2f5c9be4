//go:build lab

package lab_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/testdata/lab"
	"github.com/imgforge/imgforge/testdata/rig"
)

const previousKubernetes, currentKubernetes = rig.PreviousKubernetesVersion, rig.KubernetesVersion

// setKubernetes changes the version in cluster.yaml, and leaves the lock as it is.
func (p project) setKubernetes(from, to string) {
	p.t.Helper()
	must(p.t, p.site.rig.ServePrevious())
	p.edit("cluster.yaml", "  version: "+from+"\n", "  version: "+to+"\n")
}

// unpack returns the image that the project has last built for a role.
func (p project) unpack(role string) *lab.Image {
	p.t.Helper()
	image, err := lab.Unpack(p.site.rig, filepath.Join(p.dir, "out/images", role+".oci"), p.t.TempDir())
	must(p.t, err)
	return image
}

// installBuilt gives machines their configs from out/, and the images that the project has last built.
func (c *cluster) installBuilt(names ...string) {
	c.t.Helper()
	images := map[string]*lab.Image{}
	for _, name := range names {
		if images[roleOf(name)] == nil {
			images[roleOf(name)] = c.unpack(roleOf(name))
		}
		c.provide(name, images[roleOf(name)])
	}
}

// buildFor locks and builds the image of nodes of one role, and lets them boot it once it is deployed.
func (p project) buildFor(nodes ...*lab.Node) {
	p.t.Helper()
	role := roleOf(nodes[0].Name)
	p.imgforge(0, "lock")
	p.imgforge(0, "build --role "+role)
	image := p.unpack(role)
	for _, n := range nodes {
		n.Accept(image)
	}
}

// putInWorkerImage replaces the files that the workers' image has beside Kubernetes.
func (p project) putInWorkerImage(files string) {
	p.write("layers/toolbox.yaml", "version: 1\nimages: ["+rig.ToolboxImage+"]\nfiles: ["+files+"]\n")
}

// brokenUnit returns a layer's file that keeps a service from starting.
func brokenUnit(name string) string {
	return "{path: /usr/lib/systemd/system/" + name + `.service.d/broken.conf, inline: "[Service]\nExecStartPre=false\n"}`
}

const (
	bootID    = "cat /proc/sys/kernel/random/boot_id"
	siteFile  = "/usr/share/site/edition"
	cordoned  = "kubectl get nodes --field-selector=spec.unschedulable=true --output=name"
	kubelets  = `kubectl get nodes --output=jsonpath='{range .items[*]}{.metadata.name}={.status.nodeInfo.kubeletVersion} {end}'`
	podImages = "kubectl get pods --namespace=kube-system --output=jsonpath='{.items[*].spec.containers[*].image}'"
)

// upgradeWorker is a part of TestLabApply.
func upgradeWorker(t *testing.T, p pair) {
	master := p.m1.Must(bootID)
	p.putInWorkerImage("{path: " + siteFile + ", inline: second}")
	p.buildFor(p.w1)
	contains(t, p.imgforge(1, "upgrade --node w1"), "Drain and reboot w1", "not-confirmed", "!snapshot")
	p.interruptAt("upgrade --node w1 --yes", "w1: checking what it has booted")
	contains(t, p.m1.Must(cordoned), "w1")
	contains(t, p.imgforge(0, "upgrade --node w1 --yes"), "Check and uncordon w1", "w1: upgraded", "!rebooting")
	contains(t, p.w1.Must("cat "+siteFile), "second")
	contains(t, p.imgforge(0, "upgrade --rollback --yes"), "w1: rolled-back", "!m1")
	p.w1.Must("test ! -e " + siteFile)
	contains(t, p.m1.Must(cordoned+";"+bootID), master, "!w1")
}

func TestLongUpgradeOfAClusterOfTheFirstRelease(t *testing.T) {
	all := []string{"m1", "m2", "m3", "w1"}
	c := &cluster{project: projectOfFirstRelease(t, all...), nodes: machines{}}
	c.setKubernetes(currentKubernetes, previousKubernetes)
	for _, command := range []string{"lock", "build", "render"} {
		must(t, runFirstRelease(c.dir, command))
	}
	c.installBuilt(all...)
	c.powerOn(all...)
	c.awaitReady(all...)
	c.awaitVoters(threeMasters...)
	c.awaitServing(threeMasters...)
	m1 := c.nodes["m1"]
	client := c.strictClient()
	client.addWorkload()

	c.setKubernetes(previousKubernetes, currentKubernetes)
	c.buildFor(m1, c.nodes["m2"], c.nodes["m3"])
	c.buildFor(c.nodes["w1"])
	contains(t, c.imgforge(1, "upgrade --node w1 --yes"), "a kubelet may not be newer than an API server")
	contains(t, c.imgforge(0, "upgrade --dry-run"), "Save a snapshot of etcd",
		"Replace the control plane of m1 to m3: Kubernetes 1.33.4 to 1.34.3, etcd 3.5", "kubelet 1.33.4 to 1.34.3", "kube-proxy")

	for _, phase := range []string{"m2: sending", "w1: importing", "etcd: saving", "m1: writing", "m2: replacing"} {
		c.killAt("upgrade --yes", phase)
	}
	contains(t, m1.Await(podImages), "kube-apiserver:v1.33.4", "kube-apiserver:v1.34.3", "!kube-proxy:v1.34.3")
	contains(t, m1.Await(kubelets), "!v1.34.3")
	client.check("the first control plane's upgrade")

	// The fleet is half upgraded, and still takes a new key and new certificates.
	key := newKey(t)
	c.edit("cluster.yaml", "sshKeys: [", "sshKeys: ["+key.Public+", ")
	c.imgforge(0, "certs renew")
	contains(t, c.imgforge(0, "apply --all --yes"), "m1: applied", "w1: applied", "apiserver.crt", "needs-upgrade")
	contains(t, c.imgforge(0, "apply --all --dry-run --ssh-key "+key.File), "!apiserver.crt")
	client.check("apply")

	for _, phase := range []string{
		"m3: healthy", "m1: draining", "m1: rebooting", "m2: checking what it has booted", "m3: waiting until it is healthy",
		"w1: rebooting", "m1: updating the API objects", "m2: updating the API objects",
	} {
		c.killAt("upgrade --yes", phase)
		client.check(phase)
	}
	t.Log(c.imgforge(0, "upgrade --yes"))
	client.verify()

	contains(t, m1.Must(kubelets+";"+cordoned), "m1=v1.34.3 m2=v1.34.3 m3=v1.34.3 w1=v1.34.3", "!node/")
	contains(t, m1.Must(podImages), "kube-proxy:v1.34.3", "coredns:v1.12.1", "etcd:v3.6", "!v1.33", "!3.5", "!v1.12.0")
	contains(t, c.imgforge(0, "upgrade --yes"), "run what the lock has")
	contains(t, c.imgforge(0, "apply --all --dry-run"), "m1 at 192.0.2.11:22: up to date", "w1 at 192.0.2.21:22: up to date",
		"!drift", "!needs-upgrade")
	snapshots, err := filepath.Glob(c.dir + "/state/snapshots/*.db")
	must(t, err)
	if len(snapshots) == 0 {
		t.Fatal("no snapshot was saved")
	}
	c.imgforge(0, "etcd restore --dry-run "+snapshots[0])

	c.setKubernetes(currentKubernetes, previousKubernetes)
	c.imgforge(0, "lock")
	contains(t, c.imgforge(1, "upgrade --yes"), "cannot go back from 1.34.3 to 1.33.4")
}

func TestLongUpgradeOfWorkers(t *testing.T) {
	c := newCluster(t, "m1", "w1", "w2")
	c.powerOn("m1", "w1", "w2")
	c.awaitReady("m1", "w1", "w2")
	m1, w1, w2 := c.nodes["m1"], c.nodes["w1"], c.nodes["w2"]
	c.runWorkload("w1")
	untouched := w2.Must(bootID)

	t.Log("a disruption budget holds the drain")
	c.putInWorkerImage(brokenUnit("kubelet"))
	c.buildFor(w1, w2)
	m1.Must("kubectl create poddisruptionbudget workload --selector=app=workload --min-available=1")
	contains(t, c.imgforge(3, "upgrade --role worker --yes --drain-timeout=3s"), "disruption budget", "w1 keeps its OS")
	contains(t, m1.Must(cordoned+"; kubectl delete poddisruptionbudget workload"), "!node/")

	t.Log("a node that fails is put back, and the next is left alone")
	contains(t, c.imgforge(1, "upgrade --role worker --yes --timeout=45s"), "w1 runs its previous OS again", "!w2: draining")
	w1.Must("systemctl is-active kubelet")
	contains(t, m1.Must(cordoned)+w2.Must(bootID), untouched, "!node/")

	t.Log("a node that is cut off goes back by itself")
	c.putInWorkerImage(brokenUnit("NetworkManager"))
	c.buildFor(w1)
	contains(t, c.imgforge(1, "upgrade --node w1 --yes --boot-timeout=2m"), "w1 runs its previous OS again")

	t.Log("two workers at a time get only the layers that they lack")
	c.putInWorkerImage("{path: " + siteFile + ", inline: second}")
	c.buildFor(w1, w2)
	var plan struct{ Nodes []struct{ Bytes int } }
	printed := c.imgforge(0, "upgrade --role worker --dry-run --json")
	must(t, json.Unmarshal([]byte(printed[strings.Index(printed, "{"):]), &plan))
	if bytes := plan.Nodes[1].Bytes; bytes == 0 || bytes > 1<<20 {
		t.Errorf("for one small file, w2 is sent %d bytes", bytes)
	}
	printed = c.imgforge(0, "upgrade --role worker --yes --parallel=2")
	first, _, _ := strings.Cut(printed, ": upgraded")
	contains(t, first, "w1: draining", "w2: draining")
	contains(t, w1.Must("cat "+siteFile)+w2.Must("cat "+siteFile), "secondsecond")

	t.Log("a rollback takes only the canary, and works although that has broken the API")
	c.write("layers/broken.yaml", "version: 1\nfiles: ["+brokenUnit("kubelet")+"]\n")
	c.write("profiles/master.yaml", c.read("profiles/master.yaml")+"layers: [broken]\n")
	c.buildFor(m1)
	c.interruptAt("upgrade --node m1 --yes", "m1: checking what it has booted")
	contains(t, c.imgforge(0, "upgrade --rollback --yes"), "Drain and reboot m1, to undo", "m1: rolled-back", "!w1", "!w2")
	c.edit("profiles/master.yaml", "layers: [broken]\n", "")
	c.remove("layers/broken.yaml")
	c.imgforge(0, "lock")

	t.Log("apply reboots where a change needs it, and remembers that need")
	before := w1.Must(bootID)
	c.write(siteBu, butaneHead+"storage: {files: [{path: /etc/modprobe.d/site.conf, contents: {inline: blacklist site}}]}\n")
	contains(t, c.imgforge(0, "apply --role worker --yes --parallel=2"), "w2: applied", "only after a reboot")
	contains(t, w1.Must(bootID), before)
	c.killAt("apply --role worker --yes --reboot", "w1: waiting until it is healthy")
	contains(t, c.imgforge(0, "apply --all --yes --reboot"), "m1: rebooting", "w2: rebooting", "!w1: rebooting")
	contains(t, w1.Must(bootID)+m1.Must(cordoned), "!"+before, "!node/")
	contains(t, c.imgforge(0, "apply --all --yes --reboot"), "!rebooting")
}

// The worker can reach no server but Ignition's, so its container images can only have come over SSH.
func TestLongUpgradeOfDownloads(t *testing.T) {
	c := &cluster{project: newProject(t, "m1", "w1"), nodes: machines{}}
	c.write("profiles/worker.yaml", "version: 1\npayload: download\n")
	c.setKubernetes(currentKubernetes, previousKubernetes)
	for _, command := range []string{"lock", "build --role master", "render"} {
		c.imgforge(0, command)
	}
	base, err := c.site.rig.Base()
	must(t, err)
	stock, err := lab.UnpackImage(c.site.rig, base, t.TempDir())
	must(t, err)
	c.installBuilt("m1")
	c.provide("w1", stock)
	c.powerOn("m1", "w1")
	c.awaitReady("m1", "w1")
	m1, w1 := c.nodes["m1"], c.nodes["w1"]

	c.setKubernetes(previousKubernetes, currentKubernetes)
	c.buildFor(m1)
	t.Log(c.imgforge(0, "upgrade --yes"))
	contains(t, m1.Must(kubelets), "m1=v1.34.3 w1=v1.34.3")
	contains(t, w1.Must("kubeadm version; crictl ps"), "v1.34.3", "kube-proxy")
	contains(t, c.imgforge(0, "apply --all --dry-run"), "w1 at 192.0.2.21:22: up to date", "!drift")

	contains(t, c.imgforge(0, "upgrade --rollback --node w1 --yes"), "w1: rolled-back")
	contains(t, m1.Must(kubelets), "m1=v1.34.3 w1=v1.33.4")
	contains(t, c.imgforge(0, "upgrade --yes"), "w1: upgraded", "!m1: rebooting")
	contains(t, m1.Must(kubelets), "w1=v1.34.3")
}
