package rig

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// Serve mirrors, on loopback, all that a project needs to run on the rig: the
// signed stream, the base image, RPMs, release downloads and container images.
// Its keys are new each time. Close it when done.
func (r *Rig) Serve(t rpmtest.T) *upstreamtest.Upstream {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("serving the rig: %v", err)
		}
	}
	base, err := r.Base()
	check(err)
	images, err := r.Containers()
	check(err)
	packages, err := r.places.fedoraPackages()
	check(err)
	u := upstreamtest.New(t, upstreamtest.Options{
		Arch: arch, KubernetesVersion: KubernetesVersion, Base: base, Contents: r.places.contents(),
		Artifacts: map[string]string{
			"metal/pxe/kernel": r.Kernel, "metal/pxe/initramfs": r.Initramfs,
			"metal/pxe/rootfs": r.Rootfs, "metal/iso/disk": r.ISO,
			"metal/raw.xz/disk":  r.places.in("compressed", "metal.raw.xz"),
			"qemu/qcow2.xz/disk": r.places.in("compressed", "qemu.qcow2.xz"),
		},
	})
	u.SetRepository(u.FedoraURL(), u.OSKey, append(packages, agentPackage)...)
	for reference, image := range images {
		u.AddImage(reference, image)
	}
	r.server = &server{Upstream: u}
	return u
}

// linesFile is where ServeFor leaves the settings, for other processes.
const linesFile = "rig.lines"

// ServeFor is like Serve, but writes the OS's key into a project, and returns
// the last sections of its cluster.yaml.
func (r *Rig) ServeFor(t rpmtest.T, project string) (lines string, stop func(), err error) {
	if err := os.MkdirAll(project, 0o755); err != nil {
		return "", func() {}, err
	}
	u := r.Serve(t)
	u.WriteKey(project)
	lines = u.ClusterYAML()
	return lines, u.Close, os.WriteFile(filepath.Join(project, linesFile), []byte(lines), 0o644)
}

// ServedAt returns the lines that ServeFor returned for a project.
func ServedAt(project string) (string, error) {
	lines, err := os.ReadFile(filepath.Join(project, linesFile))
	return string(lines), err
}

// KubernetesYAML returns the kubernetes section of a cluster.yaml that the rig
// can run, to which more keys can be appended.
func (r *Rig) KubernetesYAML() string {
	runtime, cni := "containerd", "bridge"
	if r.places.extraProgram("crio") != "" {
		runtime = "crio"
	}
	if r.places.extraProgram("flanneld") != "" {
		cni = "flannel"
	}
	return fmt.Sprintf("kubernetes:\n  version: %s\n  runtime: %s\n  cni: %s\n", KubernetesVersion, runtime, cni)
}
