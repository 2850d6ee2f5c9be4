package rig

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// NextRelease is the release of the OS that upgrade tests move to.
const NextRelease = "44.20260721.3.0"

// server is a running mirror, to which a test can add what only upgrades need.
type server struct {
	*upstreamtest.Upstream
	previous, nextRelease sync.Once
}

var errNotServed = errors.New("the rig is not being served: call Serve or ServeFor first")

// ServePrevious adds PreviousKubernetesVersion to the running server, unless it has it: RPMs, release downloads and
// container images, with etcd 3.5.
func (r *Rig) ServePrevious() error {
	if r.server == nil {
		return errNotServed
	}
	if err := r.places.checkBuilt(previousStages, "rig-previous"); err != nil {
		return err
	}
	previous := r.places.withPreviousTools()
	if _, err := os.Stat(previous.tool("kubelet")); err != nil {
		return fmt.Errorf("%w: run make rig-previous", err)
	}
	images, err := readLayout(r.places.stages["previous"])
	if err != nil {
		return err
	}
	r.server.previous.Do(func() {
		r.server.AddKubernetesWith(previous.contents(), PreviousKubernetesVersion)
		for reference, image := range images {
			r.server.AddImage(reference, image)
		}
	})
	return nil
}

// ServeNextRelease adds NextRelease to the running server, unless it has it. Only a project that names it in os.release
// gets it, so other tests of the same server are not affected. It has no disks or boot files: a node gets it by an upgrade.
func (r *Rig) ServeNextRelease() error {
	if r.server == nil {
		return errNotServed
	}
	base, err := r.nextBase()
	if err != nil {
		return fmt.Errorf("making the rig's release %s: %w", NextRelease, err)
	}
	r.server.nextRelease.Do(func() { r.server.AddReleaseToPin(NextRelease, base) })
	return nil
}

// nextBase returns the OS with one more layer, which changes the version in os-release.
// A second ostree commit would share no layer with the first, because the rig's commit is a single layer.
func (r *Rig) nextBase() (v1.Image, error) {
	const osRelease = "usr/lib/os-release"
	text, err := os.ReadFile(r.places.in("tree", "tree/"+osRelease))
	if err != nil {
		return nil, err
	}
	layers, err := upstreamtest.Image("amd64", nil, upstreamtest.Tar(
		upstreamtest.Member{Name: "usr/"}, upstreamtest.Member{Name: "usr/lib/"},
		upstreamtest.Member{Name: osRelease, Content: strings.ReplaceAll(string(text), upstreamtest.FirstRelease, NextRelease)},
	)).Layers()
	if err != nil {
		return nil, err
	}
	base, err := r.Base()
	if err != nil {
		return nil, err
	}
	base, err = mutate.AppendLayers(base, layers...)
	if err != nil {
		return nil, err
	}
	return withLabels(base, map[string]string{"org.opencontainers.image.version": NextRelease})
}
