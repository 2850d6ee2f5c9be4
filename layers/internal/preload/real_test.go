//go:build real

package preload

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/layers"
)

// node is a container store of its own, and the loader pointed at it.
type node struct {
	t     *testing.T
	dir   string
	store string
	env   []string
}

func newNode(t *testing.T, store string) *node {
	dir := must(os.MkdirTemp("", "node")) // short, as a socket's path must be
	t.Cleanup(func() {
		_ = syscall.Unmount(dir+"/store/overlay", 0)
		must(0, os.RemoveAll(dir))
	})
	return &node{t: t, dir: dir, store: store}
}

func (n *node) try(args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), n.env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (n *node) run(args ...string) string {
	n.t.Helper()
	out, err := n.try(args...)
	if err != nil {
		n.t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return out
}

// boot runs the loader, and returns how many images it loaded.
func (n *node) boot(root string) int {
	n.t.Helper()
	return strings.Count(n.run(root+Loader, n.store, root+Dir, n.dir+"/loader"), "loaded ")
}

// unpacked returns the images' files in the store that have a size.
func (n *node) unpacked(size int64) (files []string) {
	_ = filepath.WalkDir(n.dir+"/store", func(path string, e fs.DirEntry, err error) error {
		if info, _ := os.Lstat(path); err == nil && info != nil &&
			strings.HasPrefix(e.Name(), "random_file") && info.Size() == size {
			files = append(files, path)
		}
		return nil
	})
	return files
}

// cutPower leaves what a cut in the middle of loading can: files with no contents.
func (n *node) cutPower(root string) {
	for _, file := range n.unpacked(fileSize) {
		must(0, os.Truncate(file, 0))
	}
	must(0, os.WriteFile(n.dir+"/loader/loading", []byte(n.run("cut", "-d", " ", "-f", "2", root+Dir+"/list")), 0o644))
}

// everyKind returns images named in each way, and for each name that must then
// resolve, the image's ID.
func everyKind(t *testing.T) (images []Image, ids map[string]string) {
	ids = map[string]string{}
	for i := range 8 {
		image := Image{Image: makeImage(t, i&1 != 0, i&2 != 0)}
		repository := fmt.Sprintf("registry.invalid/team/app%d", i)
		byDigest := repository + "@" + image.top().Digest.String()
		image.Reference = repository + ":1"
		if i&4 != 0 {
			image.Reference += "@" + image.top().Digest.String()
		} else {
			ids[image.Reference] = image.Config.Digest.Hex
		}
		images, ids[byDigest] = append(images, image), image.Config.Digest.Hex
	}
	return images, ids
}

// exercise boots a node through its life. resolve returns what the runtime says of a name.
func (n *node) exercise(runtime layers.Runtime, resolve func(name string) string, wipe func()) (last string) {
	images, ids := everyKind(n.t)
	root := install(n.t, runtime, images...)
	check := func(when string, wantLoaded int) {
		n.t.Helper()
		if got := n.boot(root); got != wantLoaded {
			n.t.Errorf("%s: loaded %d images, want %d", when, got, wantLoaded)
		}
		for name, id := range ids {
			if got := resolve(name); !strings.Contains(got, id) {
				n.t.Errorf("%s: %s does not resolve: %q", when, name, got)
			}
		}
		if whole := len(n.unpacked(fileSize)); whole < 2*len(images) {
			n.t.Errorf("%s: %d files are whole, want %d", when, whole, 2*len(images))
		}
	}
	// The first run leaves out the image that can wait, and no later run does.
	later := []string{root + Loader, n.store, root + Dir, n.dir + "/loader", n.dir + "/later"}
	must(0, os.WriteFile(n.dir+"/later", []byte(images[0].Reference+"\n"), 0o644))
	if out := n.run(later...); strings.Count(out, "loaded ") != len(images)-1 || strings.Contains(out, images[0].Reference) {
		n.t.Errorf("on the first boot:\n%s", out)
	}
	if out := n.run(later...); out != "loaded "+images[0].Reference+"\n" {
		n.t.Errorf("later in the first boot:\n%s", out)
	}
	check("on the second", 0)
	n.cutPower(root)
	check("after a power cut", len(images))
	wipe()
	check("after the store was wiped", len(images))

	// A later OS image has the same tag for another image, and a damaged one before it.
	moved, damaged := Image{images[0].Reference, makeImage(n.t, false, true)},
		Image{"registry.invalid/damaged:1", makeImage(n.t, false, false)}
	root = install(n.t, runtime, damaged, moved)
	must(0, os.Truncate(root+blobPath(damaged.Layers[0]), 10))
	if out, err := n.try(root+Loader, n.store, root+Dir, n.dir+"/loader"); err == nil ||
		!strings.Contains(out, "could not load "+damaged.Reference) {
		n.t.Errorf("with a damaged image: %v\n%s", err, out)
	}
	if got := resolve(moved.Reference); !strings.Contains(got, moved.Config.Digest.Hex) {
		n.t.Errorf("the moved tag resolves to %q", got)
	}
	return moved.Reference
}

// CRI-O and podman share this store, and the code that finds a name in it.
func TestRealContainersStorage(t *testing.T) {
	n := newNode(t, "containers-storage")
	must(0, os.WriteFile(n.dir+"/storage.conf",
		fmt.Appendf(nil, "[storage]\ndriver = 'overlay'\ngraphroot = '%[1]s/store'\nrunroot = '%[1]s/run'\n", n.dir), 0o644))
	n.env = []string{"CONTAINERS_STORAGE_CONF=" + n.dir + "/storage.conf"}
	podman := []string{"podman", "--tmpdir", n.dir + "/tmp", "--network-config-dir", n.dir + "/net", "--events-backend", "none"}
	resolve := func(name string) string {
		if out, err := n.try("skopeo", "inspect", "--no-tags", "containers-storage:"+name); err != nil {
			return out
		}
		out, _ := n.try(append(podman, "image", "inspect", "--format", "{{.Id}}", name)...)
		return out
	}
	n.exercise(layers.CRIO, resolve, func() { n.run(append(podman, "rmi", "--all", "--force")...) })
}

const containerdConfig = `version = 2
root = "DIR/store"
state = "DIR/run"
grpc.address = "DIR/sock"
[plugins."io.containerd.internal.v1.opt"]
path = "DIR/opt"
[plugins."io.containerd.nri.v1.nri"]
disable = true
[plugins."io.containerd.grpc.v1.cri"]
cni = { bin_dir = "DIR/cni", conf_dir = "DIR/cni" }
`

func (n *node) startContainerd() (stop func()) {
	must(0, os.WriteFile(n.dir+"/config.toml", []byte(strings.ReplaceAll(containerdConfig, "DIR", n.dir)), 0o644))
	daemon := exec.Command("containerd", "--config", n.dir+"/config.toml")
	must(0, daemon.Start())
	stop = func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
		_ = os.Remove(n.dir + "/sock")
	}
	n.t.Cleanup(stop)
	// ctr waits for an answer, but not for the socket.
	n.run("timeout", "60", "sh", "-c", `until test -S "$0"; do sleep 0.1; done`, n.dir+"/sock")
	n.run("ctr", "--connect-timeout", "60s", "version")
	return stop
}

// imageStatus makes the kubelet's call. The answer is empty for an unknown image.
func (n *node) imageStatus(name string) string {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: protocols, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", n.dir+"/sock")
	}}
	defer transport.CloseIdleConnections()
	size := byte(len(name)) // a gRPC frame, an ImageStatusRequest and its ImageSpec
	message := append([]byte{0, 0, 0, 0, size + 4, 0x0a, size + 2, 0x0a, size}, name...)
	response := must((&http.Client{Transport: transport}).Post("http://localhost/runtime.v1.ImageService/ImageStatus",
		"application/grpc", bytes.NewReader(message)))
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func TestRealContainerd(t *testing.T) {
	n := newNode(t, "containerd")
	n.env = []string{"CONTAINERD_ADDRESS=" + n.dir + "/sock", "CONTAINERD_NAMESPACE=k8s.io"}
	stop := n.startContainerd()
	resolve := func(name string) (status string) {
		// The CRI plugin learns of an import by an event.
		for deadline := time.Now().Add(10 * time.Second); len(status) < 64 && time.Now().
			Before(deadline); time.Sleep(10 * time.Millisecond) {
			status = n.imageStatus(name)
		}
		return status
	}
	last := n.exercise(layers.Containerd, resolve, func() {
		stop()
		must(0, os.RemoveAll(n.dir+"/store"))
		n.startContainerd()
	})
	if pinned := strings.TrimSpace(n.run("ctr", "images", "ls", "--quiet",
		`labels."io.cri-containerd.pinned"==pinned`)); pinned != last {
		t.Errorf("pinned: %q, want only what the last OS image holds", pinned)
	}
}
