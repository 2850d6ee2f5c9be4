//go:build real

package build

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// command is the real program, on a project of one master.
type command struct {
	*project
	binary string
}

// shared returns a folder that any user can enter.
func shared(t testing.TB) string {
	dir := must(os.MkdirTemp("", "imgforge"))
	t.Cleanup(func() { must(0, os.RemoveAll(dir)) })
	must(0, os.Chmod(dir, 0o755))
	return dir
}

func newCommand(t testing.TB, options upstreamtest.Options) *command {
	c := &command{newProject(t, options), shared(t) + "/imgforge"}
	build := in("", "go", "build", "-o", c.binary, "github.com/imgforge/imgforge/cmd/imgforge")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(t, build)
	c.write("cluster.yaml", "version: 1\nkubernetes: {version: "+c.upstream.KubernetesVersion+"}\n"+c.upstream.ClusterYAML())
	c.write("profiles/master.yaml", "version: 1\nlayers: [site]\n")
	c.site("")
	return c
}

// build returns the command, after any wrapper.
func (c *command) build(format imagerecord.Format, wrapper ...string) *exec.Cmd {
	cmd := in(c.spec.Dir, append(wrapper, c.binary, "build", "--out", c.out, "--format", string(format))...)
	cmd.Env = append(os.Environ(), "IMGFORGE_CACHE="+c.client.Dir())
	return cmd
}

func TestRealUnprivilegedBuildsAgree(t *testing.T) {
	c := newCommand(t, upstreamtest.Options{Real: true})
	c.site("packages: [agent, large]\nfiles: [{path: /usr/share/motd, local: motd}]", agent, large())
	c.write("layers/motd", "hello\n")
	run(t, c.build(imagerecord.OCI)) // makes the lock and the cluster's CA
	var results []map[string]string
	for i, machine := range []string{"umask 022; export TZ=UTC LANG=C",
		"umask 077; export TZ=Asia/Tokyo LANG=C.UTF-8 GOMAXPROCS=5"} {
		home, user := shared(t), uint32(60001+i)
		dir := filepath.Join(home, strings.Repeat("deeper/", i), "project")
		must(0, os.CopyFS(dir, os.DirFS(c.spec.Dir)))
		must(0, os.RemoveAll(dir+"/secrets")) // an image needs none
		must(0, filepath.WalkDir(home, func(name string, _ fs.DirEntry, err error) error {
			must(0, os.Chtimes(name, time.Time{}, time.Unix(int64(i)*1e9, 0)))
			return os.Chown(must(name, err), int(user), int(user))
		}))
		time.Sleep(time.Duration(i) * time.Second)
		for _, format := range imagerecord.Formats {
			cmd := in(dir, "/bin/sh", "-c", machine+`; exec "$@"`, "-", c.binary, "build", "--format", string(format))
			cmd.Env = []string{"HOME=" + home, "PATH=/nowhere"}
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
			run(t, cmd)
		}
		results = append(results, outputs(dir+"/out"))
	}
	if len(results[0]) < 30 || !maps.Equal(results[0], results[1]) {
		t.Errorf("the builds differ:\n%q\n%q", results[0], results[1])
	}
}

func TestRealFullDisk(t *testing.T) {
	c := newCommand(t, upstreamtest.Options{})
	c.site("packages: [large]", large())
	run(t, c.build(imagerecord.OCI))
	const script = `mount -t tmpfs -o size=$1 tmpfs "$2"; out=$2; shift 2; "$@"; echo "status $?, left: $(ls -A "$out/images")."`
	for _, format := range imagerecord.Formats {
		for _, size := range []string{"100k", "1m"} {
			out := run(t, c.build(format, "unshare", "--mount", "sh", "-c", script, "-", size, c.out))
			if !strings.Contains(out, "no space left on device") ||
				!strings.Contains(out, "status 3, left: .cache.") || strings.Contains(out, "imgforge-tmp") {
				t.Errorf("%s in %s:\n%s", format, size, out)
			}
		}
	}
}

func TestRealKill(t *testing.T) {
	c := newCommand(t, upstreamtest.Options{})
	c.site("packages: [large]", large())
	for _, format := range []imagerecord.Format{imagerecord.OCI, imagerecord.Extension} {
		c.out = t.TempDir()
		run(t, c.build(format))
		want, caught := outputs(c.out), 0
		for delay := time.Duration(0); ; delay = delay*3/2 + time.Millisecond {
			c.out = t.TempDir()
			finished := c.killAfter(format, delay)
			for name, digest := range outputs(c.out) {
				if strings.HasPrefix(name, ".") {
					caught++
				} else if digest != want[name] {
					t.Errorf("a kill after %v left a bad %s", delay, name)
				}
			}
			run(t, c.build(format))
			if !maps.Equal(outputs(c.out), want) {
				t.Errorf("the build after a kill at %v gave %q", delay, outputs(c.out))
			}
			if finished {
				break
			}
		}
		if caught == 0 {
			t.Errorf("no kill came while %s was being written", format)
		}
	}
}

// killAfter counts from when the build starts to write.
func (c *command) killAfter(format imagerecord.Format, delay time.Duration) (finished bool) {
	cmd, done := c.build(format), make(chan error, 1)
	must(0, cmd.Start())
	go func() { done <- cmd.Wait() }()
	for len(done) == 0 && len(must(filepath.Glob(c.out+"/images/.imgforge-tmp-*"))) == 0 {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(delay)
	_ = cmd.Process.Kill()
	<-done
	return cmd.ProcessState.Exited()
}

// usage is what GNU time reports. The kernel's own figure for a child of this
// process would include this process's memory.
type usage struct{ wall, cpu, peakMB float64 }

func timed(t testing.TB, command func(wrapper ...string) *exec.Cmd) (u usage) {
	t.Helper()
	report := filepath.Join(t.TempDir(), "time")
	cmd, start := command("/usr/bin/time", "--output", report, "--format", "%M"), time.Now()
	run(t, cmd)
	u.wall, u.cpu = time.Since(start).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	must(fmt.Sscan(string(must(os.ReadFile(report))), &u.peakMB))
	u.peakMB *= 1024 / 1e6
	return u
}

func (c *command) timed(format imagerecord.Format) usage {
	return timed(c.t, func(wrapper ...string) *exec.Cmd { return c.build(format, wrapper...) })
}

// fileLayer is a layer that is served from disk, uncompressed.
type fileLayer struct {
	name   string
	digest v1.Hash
}

func (l fileLayer) Digest() (v1.Hash, error)            { return l.digest, nil }
func (l fileLayer) DiffID() (v1.Hash, error)            { return l.digest, nil }
func (l fileLayer) Compressed() (io.ReadCloser, error)  { return os.Open(l.name) }
func (l fileLayer) Size() (int64, error)                { return must(os.Stat(l.name)).Size(), nil }
func (l fileLayer) MediaType() (types.MediaType, error) { return types.OCIUncompressedLayer, nil }

// noise writes a tar archive of files that do not compress.
func noise(name string, files int, size int64) fileLayer {
	must(0, os.MkdirAll(filepath.Dir(name), 0o755))
	f, sum := must(os.Create(name)), sha256.New()
	defer f.Close()
	archive, random := tar.NewWriter(io.MultiWriter(f, sum)), rand.NewChaCha8([32]byte{})
	for i := range files {
		must(0, archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("usr/share/noise/%d/%d", i/100, i), Mode: 0o644, Size: size}))
		must(io.CopyN(archive, random, size))
	}
	must(0, archive.Close())
	return fileLayer{name, v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sum.Sum(nil))}}
}

// The base, a container image and an archive's member are each larger than the limit.
func TestRealMemoryIsBounded(t *testing.T) {
	const limitMB, url = 400, "https://example.com/huge.tar"
	c := newCommand(t, upstreamtest.Options{})
	huge := noise(c.upstream.Path(url), 1, 450e6)
	layer := must(partial.CompressedToLayer(huge))
	c.upstream.AddImage("registry.example.com/huge:1", must(mutate.AppendLayers(upstreamtest.Image("amd64", nil), layer)))
	manyFiles := must(partial.CompressedToLayer(noise(t.TempDir()+"/base", 100_000, 100)))
	c.upstream.AddRelease("44.20260801.3.0", must(mutate.AppendLayers(c.upstream.Base, manyFiles, layer)))
	c.site(fmt.Sprintf("images: [registry.example.com/huge:1]\n"+
		"downloads: [{url: %q, sha256: %q, member: usr/share/noise/0/0, path: /usr/share/huge}]", url, huge.digest.Hex))
	for _, format := range []imagerecord.Format{imagerecord.OCI, imagerecord.Extension} {
		u := c.timed(format)
		t.Logf("%s: %.0f MB at the peak", format, u.peakMB)
		if u.peakMB > limitMB {
			t.Errorf("that is over %d MB", limitMB)
		}
		must(0, os.RemoveAll(c.out))
	}
}
