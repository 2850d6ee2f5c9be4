package preload

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/pelletier/go-toml/v2"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const fileSize = 4321

// makeImage returns an image of two layers, with a file in each, as a registry
// would have it. An index also names an architecture that is not at hand.
func makeImage(t *testing.T, docker, index bool) *registry.Image {
	manifestType, configType, layerType, indexType := types.OCIManifestSchema1,
		types.OCIConfigJSON, types.OCILayer, types.OCIImageIndex
	if docker {
		manifestType, configType, layerType, indexType = types.DockerManifestSchema2,
			types.DockerConfigJSON, types.DockerLayer, types.DockerManifestList
	}
	dir := t.TempDir()
	blob := func(mediaType types.MediaType, data []byte) registry.Blob {
		digest, size, err := v1.SHA256(strings.NewReader(string(data)))
		name := filepath.Join(dir, digest.Hex)
		must(0, errors.Join(err, os.WriteFile(name, data, 0o644)))
		return registry.Blob{Descriptor: v1.Descriptor{MediaType: mediaType, Digest: digest, Size: size}, Path: name}
	}
	image := must(mutate.ConfigFile(empty.Image,
		&v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}))
	image = mutate.ConfigMediaType(mutate.MediaType(image, manifestType), configType)
	made := &registry.Image{}
	for range 2 {
		layer := must(random.Layer(fileSize, layerType))
		image = must(mutate.AppendLayers(image, layer))
		made.Layers = append(made.Layers, blob(layerType, must(io.ReadAll(must(layer.Compressed())))))
	}
	made.Config, made.Manifest = blob(configType, must(image.RawConfigFile())), blob(manifestType, must(image.RawManifest()))
	if index {
		own, other := made.Manifest.Descriptor, blob(manifestType, []byte("absent")).Descriptor
		own.Platform, other.Platform = &v1.Platform{OS: "linux", Architecture: runtime.GOARCH},
			&v1.Platform{OS: "linux", Architecture: "s390x"}
		made.Index = new(blob(indexType,
			must(json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: indexType, Manifests: []v1.Descriptor{other, own}}))))
	}
	return made
}

// install writes the images' files under a new folder.
func install(t *testing.T, runtime layers.Runtime, images ...Image) (root string) {
	root = t.TempDir()
	tree := filetree.New(filetree.Base{})
	layer := tree.Add("images", must(Sources(runtime, images))...)
	must(0, tree.Err())
	must(0, layer.Walk(t.Context(), filetree.All, func(e filetree.Entry, body io.Reader) error {
		switch {
		case e.Mode.IsDir():
			return os.Mkdir(root+e.Path, e.Mode.Perm())
		case e.IsSymlink():
			return os.Symlink(e.Link, root+e.Path)
		}
		return os.WriteFile(root+e.Path, must(io.ReadAll(body)), e.Mode)
	}))
	return root
}

func TestCRIOPinsTheNamesThatItStores(t *testing.T) {
	image := makeImage(t, false, true)
	digest := "@" + image.Index.Digest.String()
	var images []Image
	for _, reference := range []string{"docker.io/nginx:1",
		"index.docker.io/library/nginx:1", "example.com:5000/a", "example.com/b:1" + digest} {
		images = append(images, Image{reference, image})
	}
	root := install(t, layers.CRIO, images...)
	var config struct {
		Crio struct {
			Image struct {
				Pinned []string `toml:"pinned_images"`
			}
		}
	}
	must(0, toml.Unmarshal(must(os.ReadFile(root+"/etc/crio/crio.conf.d/60-imgforge-images.conf")), &config))
	if want := []string{"docker.io/library/nginx:1", "example.com:5000/a:latest",
		"example.com/b" + digest}; !slices.Equal(config.Crio.Image.Pinned, want) {
		t.Errorf("pinned %q", config.Crio.Image.Pinned)
	}
	if blobs := must(os.ReadDir(root + Dir + "/blobs")); len(blobs) != 5 {
		t.Errorf("%d blobs are stored for an image of 5", len(blobs))
	}
}

func TestLargestImageIsListedFirst(t *testing.T) {
	large := makeImage(t, false, false)
	large.Layers = append(large.Layers, makeImage(t, false, false).Layers...)
	root := install(t, layers.CRIO, Image{"example.com/a:1", makeImage(t, false, false)}, Image{"example.com/b:1", large})
	if list := string(must(os.ReadFile(root + Dir + "/list"))); !strings.HasPrefix(list, "1 example.com/b:1 ") {
		t.Errorf("the list is:\n%s", list)
	}
}

func TestObjectsWaitForTheLaterImages(t *testing.T) {
	root := install(t, layers.CRIO, Image{"example.com/a:1", makeImage(t, false, false)})
	text := string(must(os.ReadFile(root + "/usr/lib/systemd/system/multi-user.target.wants/" + laterUnit)))
	if !strings.Contains(text, "After="+Unit+"\nBefore=imgforge-apply.service\n") || strings.Contains(text, "kubelet") ||
		!strings.HasSuffix(text, "\nSlice=-.slice\nCPUWeight=1\n") {
		t.Errorf("the unit is:\n%s", text)
	}
}

func TestLoaderRunsBetweenRuntimeAndKubelet(t *testing.T) {
	for runtime, want := range map[layers.Runtime][]string{
		layers.CRIO:       {"After=crio.service\n", "Before=kubelet.service\n", "load-images containers-storage "},
		layers.Containerd: {"After=containerd.service\n", "Before=kubelet.service\n", "load-images containerd "},
		"":                {"load-images containers-storage "},
	} {
		root := install(t, runtime, Image{"example.com/a:1", makeImage(t, false, false)})
		text := string(must(os.ReadFile(root + "/usr/lib/systemd/system/multi-user.target.wants/" + Unit)))
		if slices.ContainsFunc(want, func(line string) bool { return !strings.Contains(text, line) }) ||
			runtime == "" && strings.Contains(text, "Wants=") {
			t.Errorf("with runtime %q:\n%s", runtime, text)
		}
	}
}
