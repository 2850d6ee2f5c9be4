// Package preload lays container images out under /usr, with the unit that loads
// them into a node's runtime before the kubelet starts.
//
// Blobs and manifests stay byte for byte as the registry had them, so every digest still
// resolves. Shipping an unpacked, read-only image store would let a node start sooner, but
// ostree cannot hold such a store's whiteout files, and containerd cannot use one.
package preload

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/registry"
)

// These are the paths and the units on a node.
const (
	Dir    = "/usr/share/imgforge/images"
	Loader = "/usr/libexec/imgforge/load-images"
	Unit   = "imgforge-images.service"
	// laterUnit loads the images that Unit has left out, while the control plane starts.
	laterUnit = "imgforge-later-images.service"
)

//go:embed load-images.sh
var loader string

// Image is a container image and the reference by which pods name it.
type Image struct {
	Reference string
	*registry.Image
}

// top returns the blob that the reference names: the index if there is one, or else the manifest.
func (i Image) top() registry.Blob {
	if i.Index != nil {
		return *i.Index
	}
	return i.Manifest
}

func (i Image) size() (bytes int64) {
	for _, layer := range i.Layers {
		bytes += layer.Size
	}
	return bytes
}

// Tool returns the program that the loader needs on a node. Fedora CoreOS has both ctr and skopeo.
func Tool(runtime layers.Runtime) string {
	if runtime == layers.Containerd {
		return "/usr/bin/ctr"
	}
	return "/usr/bin/skopeo"
}

// Sources returns the files that preload images. With no runtime, as on a role
// without Kubernetes, they are loaded for podman.
func Sources(runtime layers.Runtime, images []Image) ([]*filetree.Source, error) {
	if len(images) == 0 {
		return nil, nil
	}
	var sources []*filetree.Source
	var names []string
	var list strings.Builder
	// The largest image comes first, so that the loader's parallel jobs end at about the same time.
	largestFirst := func(a, b Image) int { return cmp.Compare(b.size(), a.size()) }
	for _, image := range slices.SortedStableFunc(slices.Values(images), largestFirst) {
		repository, stored, err := storedName(image.Reference)
		if err != nil {
			return nil, err
		}
		if slices.Contains(names, stored) {
			continue
		}
		names = append(names, stored)
		dir := strconv.Itoa(len(names))
		fmt.Fprintln(&list, dir, stored, image.top().Digest, image.Manifest.Digest)
		var folder []*filetree.Source
		if runtime == layers.Containerd {
			folder, err = ociLayout(path.Join(Dir, dir), image, stored, repository+"@"+image.top().Digest.String())
		} else {
			folder = skopeoDir(path.Join(Dir, dir), image)
		}
		if err != nil {
			return nil, err
		}
		sources = slices.Concat(sources, blobs(image), folder)
	}
	sources = append(sources,
		filetree.Generated(Dir+"/list", 0o644, list.String()),
		filetree.Generated(Loader, 0o755, loader))
	sources = append(sources, units(runtime)...)
	if runtime == layers.CRIO {
		sources = append(sources, filetree.Generated("/etc/crio/crio.conf.d/60-imgforge-images.conf", 0o644, pins(names)))
	}
	return sources, nil
}

// storedName returns the name under which runtimes look for a reference. In that name Docker
// Hub is always docker.io, and a reference with a digest has no tag.
func storedName(reference string) (repository, stored string, err error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return "", "", diag.Errorf(diag.Pos{}, "bad-value", "%q is not an image reference", reference).Err()
	}
	repository = ref.Context().Name()
	if rest, ok := strings.CutPrefix(repository, name.DefaultRegistry+"/"); ok {
		repository = "docker.io/" + rest
	}
	if _, byDigest := ref.(name.Digest); byDigest {
		return repository, repository + "@" + ref.Identifier(), nil
	}
	return repository, repository + ":" + ref.Identifier(), nil
}

// blobs puts each blob in the one folder that all images link into.
func blobs(image Image) (sources []*filetree.Source) {
	for _, blob := range image.Blobs() {
		e := filetree.Entry{Path: blobPath(blob), Mode: 0o644, Size: blob.Size, Digest: blob.Digest.Hex}
		sources = append(sources, filetree.File("image "+image.Reference, diag.Pos{}, filetree.Opaque, e, blob.Path))
	}
	return sources
}

func blobPath(blob registry.Blob) string { return Dir + "/blobs/" + blob.Digest.Hex }

// skopeoDir lays an image out in skopeo's dir: format. Unlike the oci: format, it takes
// Docker's manifests without converting them.
func skopeoDir(dir string, image Image) []*filetree.Source {
	link := func(name string, blob registry.Blob) *filetree.Source {
		return filetree.Symlink(dir+"/"+name, "../blobs/"+blob.Digest.Hex)
	}
	sources := []*filetree.Source{
		filetree.Generated(dir+"/version", 0o644, "Directory Transport Version: 1.1\n"),
		link("manifest.json", image.top()),
		link(image.Manifest.Digest.Hex+".manifest.json", image.Manifest),
		link(image.Config.Digest.Hex, image.Config),
	}
	for _, layer := range image.Layers {
		sources = append(sources, link(layer.Digest.Hex, layer))
	}
	return sources
}

// ociLayout lays an image out for `ctr images import`. The loader packs the folder with tar, which follows the links.
func ociLayout(dir string, image Image, names ...string) ([]*filetree.Source, error) {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, name := range slices.Compact(names) {
		top := image.top()
		index.Manifests = append(index.Manifests, v1.Descriptor{MediaType: top.MediaType, Size: top.Size, Digest: top.Digest,
			Annotations: map[string]string{"io.containerd.image.name": name}})
	}
	text, err := json.Marshal(index)
	if err != nil {
		return nil, err
	}
	chain, err := snapshots(image)
	if err != nil {
		return nil, err
	}
	sources := []*filetree.Source{
		filetree.Generated(dir+"/oci-layout", 0o644, `{"imageLayoutVersion":"1.0.0"}`),
		filetree.Generated(dir+"/index.json", 0o644, string(text)),
		filetree.Generated(dir+"/snapshots", 0o644, chain),
	}
	for _, blob := range image.Blobs() {
		sources = append(sources, filetree.Symlink(dir+"/blobs/sha256/"+blob.Digest.Hex, "../../../blobs/"+blob.Digest.Hex))
	}
	return sources, nil
}

// snapshots lists the layers' chain IDs, topmost first. containerd names each unpacked layer by its chain ID.
func snapshots(image Image) (string, error) {
	f, err := os.Open(image.Config.Path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	config, err := v1.ParseConfigFile(f)
	if err != nil {
		return "", diag.Errorf(diag.Pos{}, "bad-image", "cannot read the configuration of %s: %v", image.Reference, err).Err()
	}
	var id, lines string
	for i, diff := range config.RootFS.DiffIDs {
		if i == 0 {
			id = diff.String()
		} else {
			id = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(id+" "+diff.String())))
		}
		lines = id + "\n" + lines
	}
	return lines, nil
}

// storeOf returns the loader's name for where a runtime keeps its images.
func storeOf(runtime layers.Runtime) string {
	if runtime == layers.Containerd {
		return "containerd"
	}
	return "containers-storage"
}

// units returns the units that run the loader. They start after the runtime, because CRI-O may wipe its store as it starts.
func units(runtime layers.Runtime) []*filetree.Source {
	const description = "Description=Load the container images that came with the OS\n"
	start := "ExecStart=" + Loader + " " + storeOf(runtime) + " " + Dir + " /var/lib/imgforge/images"
	if runtime == "" {
		return oneshot(Unit, description, start+"\n")
	}
	order := fmt.Sprintf("Wants=%[1]s.service\nAfter=%[1]s.service\nPartOf=%[1]s.service\nBefore=kubelet.service\n", runtime)
	later := "Description=Load the container images that only API objects need\n" +
		"ConditionFileNotEmpty=" + layers.LaterImages + "\nAfter=" + Unit + "\nBefore=imgforge-apply.service\n"
	return slices.Concat(
		oneshot(Unit, description+order, start+" "+layers.LaterImages+"\n"),
		oneshot(laterUnit, later, start+"\n"+lowPriority))
}

// lowPriority leaves the processors to a control plane that is starting. The unit goes in the root slice,
// because systemd compares a CPU weight only with those of the unit's siblings.
const lowPriority = "Slice=-.slice\nCPUWeight=1\n"

// oneshot returns an enabled unit, given the lines of its two sections.
func oneshot(name, unit, service string) []*filetree.Source {
	text := "[Unit]\n" + unit + "\n[Service]\nType=oneshot\nRemainAfterExit=yes\n" + service
	return filetree.EnabledUnit(name, "multi-user.target", text)
}

// pins returns the CRI-O setting that keeps the kubelet from removing the images.
func pins(names []string) string {
	text := "# The preloaded images, which the kubelet must not collect.\n[crio.image]\npinned_images = [\n"
	for _, name := range names {
		text += "  " + strconv.Quote(name) + ",\n"
	}
	return text + "]\n"
}
