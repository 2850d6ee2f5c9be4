package rig

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// KubernetesVersion is the version of the rig's kubelet and container images.
const KubernetesVersion = "1.34.3"

const refAnnotation = "org.opencontainers.image.ref.name"

// container is an image under its real name, with programs where the real one has them.
type container struct {
	ref        string
	programs   map[string]string // path in the image → local file
	entrypoint string            // default: none, as Kubernetes' pods name their commands
	user       string
	iptables   bool // add iptables and nft
}

func containers(p places) []container {
	kube := func(name string) container {
		return container{
			ref:      "registry.k8s.io/" + name + ":v" + KubernetesVersion,
			programs: map[string]string{"usr/local/bin/" + name: p.tool(name)}, iptables: name == "kube-proxy",
		}
	}
	etcd := map[string]string{"usr/local/bin/etcd": p.tool("etcd"), "usr/local/bin/etcdutl": p.tool("etcdutl")}
	all := []container{
		kube("kube-apiserver"), kube("kube-controller-manager"), kube("kube-scheduler"), kube("kube-proxy"),
		{ref: "registry.k8s.io/etcd:v3.6.14", programs: etcd},
		// The first release's projects ask for this tag.
		{ref: "registry.k8s.io/etcd:3.6.5-0", programs: etcd},
		{ref: "registry.k8s.io/pause:3.10.1", programs: map[string]string{"pause": p.in("programs", "pause")},
			entrypoint: "/pause", user: "65535:65535"},
		{ref: "registry.k8s.io/coredns/coredns:v1.12.1",
			programs: map[string]string{"coredns": p.in("programs", "coredns")}, entrypoint: "/coredns"},
		{ref: ToolboxImage, programs: p.debianPrograms("usr/bin/", "sh", "cat", "curl", "getent", "ip", "ping", "sleep")},
	}
	if p.extraProgram("flanneld") != "" {
		daemon, plugin := p.debianPrograms("usr/bin/", "sh", "cp", "ip"), p.debianPrograms("usr/bin/", "cp")
		daemon["opt/bin/flanneld"], plugin["flannel"] = p.extraProgram("flanneld"), filepath.Join(p.extra, "flannel")
		if installer := p.extraProgram("install-conf"); installer != "" {
			daemon["opt/bin/install-conf"] = installer
		}
		all = append(all, container{ref: flannelImage, programs: daemon, iptables: true},
			container{ref: flannelPluginImage, programs: plugin})
	}
	return all
}

// ToolboxImage is for tests' own pods: sh, cat, curl, getent, ip, ping and sleep.
const ToolboxImage = "registry.k8s.io/rig/toolbox:1"

const (
	flannelImage       = "ghcr.io/flannel-io/flannel:v0.28.9"
	flannelPluginImage = "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3"
)

func (p places) debianPrograms(dir string, names ...string) map[string]string {
	programs := map[string]string{}
	for _, name := range names {
		programs[dir+name] = p.in("debian", "root/"+dir+name)
	}
	return programs
}

// extraProgram returns a program's path in $IMGFORGE_RIG_EXTRA, or "".
func (p places) extraProgram(name string) string {
	if p.extra == "" {
		return ""
	}
	return findIn([]string{p.extra}, name)
}

// describeContainerPrograms knows the programs that no stage makes by size and time.
func describeContainerPrograms(p places, w io.Writer) error {
	programs := []string{p.tool("etcd"), p.tool("etcdutl"), p.tool("kube-apiserver"),
		p.tool("kube-controller-manager"), p.tool("kube-scheduler"), p.tool("kube-proxy")}
	if p.extra != "" {
		entries, err := os.ReadDir(p.extra)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			programs = append(programs, filepath.Join(p.extra, entry.Name()))
		}
	}
	for _, program := range programs {
		info, err := os.Stat(program)
		if err != nil {
			return fmt.Errorf("%w: run make rig", err)
		}
		fmt.Fprintln(w, info.Name(), info.Size(), info.ModTime().UnixNano())
	}
	return nil
}

// makeContainers writes all the images into one OCI layout.
func makeContainers(p places, out string) error {
	dir, err := layout.Write(out, empty.Index)
	if err != nil {
		return err
	}
	scratch := filepath.Join(out, "layer.tar")
	for _, c := range containers(p) {
		image, err := c.image(p, scratch)
		if err == nil {
			err = dir.AppendImage(image, layout.WithAnnotations(map[string]string{refAnnotation: c.ref}))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.ref, err)
		}
	}
	return os.Remove(scratch)
}

// image returns the image, whose one layer is read from the file scratch.
func (c container) image(p places, scratch string) (v1.Image, error) {
	files, links, err := c.contents(p)
	if err != nil {
		return nil, err
	}
	if err := writeTar(scratch, files, links); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromFile(scratch, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	config := &v1.ConfigFile{OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}}
	config.Config = v1.Config{User: c.user, Env: []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"}}
	if c.entrypoint != "" {
		config.Config.Entrypoint = []string{c.entrypoint}
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1),
		types.OCIConfigJSON), config)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// contents returns the image's files and links: its programs and all that they load.
func (c container) contents(p places) (files, links map[string]string, err error) {
	root := p.in("debian", "root")
	files, links = maps.Clone(c.programs), map[string]string{"bin": "usr/bin", "sbin": "usr/sbin"}
	if c.iptables {
		maps.Copy(files, p.debianPrograms("usr/sbin/", "xtables-nft-multi", "nft"))
		for _, name := range []string{"iptables", "iptables-save",
			"iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
			links["usr/sbin/"+name] = "xtables-nft-multi"
		}
		extensions, err := os.ReadDir(filepath.Join(root, libraryDir, "xtables"))
		if err != nil {
			return nil, nil, err
		}
		for _, extension := range extensions {
			maps.Copy(files, p.debianPrograms(libraryDir+"/xtables/", extension.Name()))
		}
	}
	// conda-forge's programs load no library, but still need the loader.
	const loader = "ld-linux-x86-64.so.2"
	links["lib64/"+loader] = "/" + libraryDir + "/" + loader
	libraries := map[string]string{loader: filepath.Join(root, libraryDir, loader)}
	for _, program := range files {
		if err := addLibraries(libraries, program, root); err != nil {
			return nil, nil, err
		}
	}
	for name, source := range libraries {
		files[libraryDir+"/"+name] = source
	}
	return files, links, nil
}
