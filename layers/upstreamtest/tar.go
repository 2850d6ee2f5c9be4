package upstreamtest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Member is a file, a link or, if its name ends in a slash, a folder.
type Member struct {
	Name, Content, Link string
	HardLink            string // the name of an earlier member
	Mode                int64  // default: 0644, and 0755 for a folder
}

// Tar returns an archive.
func Tar(members ...Member) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, m := range members {
		header := &tar.Header{Name: m.Name, Typeflag: tar.TypeReg, Mode: cmp.Or(m.Mode, 0o644), Size: int64(len(m.Content))}
		if m.Link != "" {
			header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, m.Link, 0o777
		} else if m.HardLink != "" {
			header.Typeflag, header.Linkname = tar.TypeLink, m.HardLink
		} else if strings.HasSuffix(m.Name, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, cmp.Or(m.Mode, 0o755)
		}
		must(0, archive.WriteHeader(header))
		must(io.WriteString(archive, m.Content))
	}
	must(0, archive.Close())
	return out.Bytes()
}

// Gzip compresses data.
func Gzip(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

// Image returns an OCI image for amd64 or arm64, with a layer for each tar archive.
func Image(arch string, labels map[string]string, layers ...[]byte) v1.Image {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	var packedLayers []v1.Layer
	for _, plain := range layers {
		packed := Gzip(plain)
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }
		packedLayers = append(packedLayers, must(tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))))
	}
	image = must(mutate.AppendLayers(image, packedLayers...))
	config := must(image.ConfigFile()).DeepCopy()
	config.OS, config.Architecture, config.Config.Labels = "linux", arch, labels
	return must(mutate.ConfigFile(image, config))
}
