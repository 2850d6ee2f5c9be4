// Package fcos knows where Fedora CoreOS publishes its releases, how it describes
// them, and which keys sign them. It does no fetching.
package fcos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
)

const builds = "https://builds.coreos.fedoraproject.org"

// StreamURL returns the address of a named stream's metadata.
func StreamURL(stream string) string { return builds + "/streams/" + stream + ".json" }

// IndexURL returns the address of a named stream's releases.json.
func IndexURL(stream string) string { return builds + "/prod/streams/" + stream + "/releases.json" }

// Release is one release for one architecture.
type Release struct {
	Stream    string
	Version   string
	Artifacts []Artifact // those of the metal and qemu platforms, sorted by name
}

// Artifact is a disk, ISO or PXE file.
type Artifact struct {
	Name               string `json:"-"` // platform/format/part
	Location           string `json:"location"`
	Signature          string `json:"signature"`
	SHA256             string `json:"sha256"`
	UncompressedSHA256 string `json:"uncompressed-sha256"`
}

// formats maps a format, then a part, to its file.
type formats map[string]map[string]*Artifact

// metadata is a stream, or one release's release.json: they nest the same
// formats under different keys.
type metadata struct {
	Stream        string `json:"stream"`
	Release       string `json:"release"`
	Architectures map[string]struct {
		Artifacts platforms `json:"artifacts"`
		Media     platforms `json:"media"`
	} `json:"architectures"`
}

type platforms struct {
	Metal platform `json:"metal"`
	QEMU  platform `json:"qemu"`
}

type platform struct {
	Release   string  `json:"release"`
	Formats   formats `json:"formats"`
	Artifacts formats `json:"artifacts"`
}

// ParseRelease reads stream metadata, which describes the newest release, or the
// release.json of any one. name is for messages.
func ParseRelease(name string, data []byte, arch string) (Release, error) {
	var m metadata
	if err := decode(name, data, &m); err != nil {
		return Release{}, err
	}
	found, ok := m.Architectures[arch]
	if !ok {
		return Release{}, badMetadata(name, "it has no architecture %s, only %q", arch, slices.Sorted(maps.Keys(m.Architectures)))
	}
	release := Release{Stream: m.Stream, Version: m.Release}
	for _, p := range []struct {
		name string
		platform
	}{
		{"metal", found.Artifacts.Metal}, {"qemu", found.Artifacts.QEMU},
		{"metal", found.Media.Metal}, {"qemu", found.Media.QEMU},
	} {
		release.Version = cmp.Or(release.Version, p.Release)
		if p.Release != "" && p.Release != release.Version {
			return Release{}, badMetadata(name,
				"its metal release is %s and its qemu release %s; choose one with os.release", release.Version, p.Release)
		}
		release.Artifacts = slices.Concat(release.Artifacts, p.Formats.list(p.name), p.Artifacts.list(p.name))
	}
	if release.Version == "" {
		return Release{}, badMetadata(name, "it names no metal or qemu release for %s", arch)
	}
	slices.SortFunc(release.Artifacts, func(a, b Artifact) int { return strings.Compare(a.Name, b.Name) })
	return release, nil
}

func (f formats) list(platform string) (artifacts []Artifact) {
	for format, parts := range f {
		for part, artifact := range parts {
			if artifact != nil {
				artifact.Name = platform + "/" + format + "/" + part
				artifacts = append(artifacts, *artifact)
			}
		}
	}
	return artifacts
}

// Index is a stream's releases.json, oldest first.
type Index struct {
	Releases []IndexEntry `json:"releases"`
}

// IndexEntry is one release in an Index.
type IndexEntry struct {
	Version  string `json:"version"`
	Metadata string `json:"metadata"` // the URL of its release.json
	Images   []struct {
		Architecture string `json:"architecture"`
		DigestRef    string `json:"digest-ref"`
	} `json:"oci-images"`
}

// ParseIndex reads a releases.json. name is for messages.
func ParseIndex(name string, data []byte) (index Index, err error) {
	err = decode(name, data, &index)
	if err == nil && len(index.Releases) == 0 {
		err = badMetadata(name, "it lists no release")
	}
	return index, err
}

// Find returns the release of that version.
func (x Index) Find(version string) (IndexEntry, bool) {
	return lists.Find(x.Releases, func(entry IndexEntry) bool { return entry.Version == version })
}

// Newest returns up to n versions, newest first.
func (x Index) Newest(n int) (versions []string) {
	for _, entry := range slices.Backward(x.Releases[max(0, len(x.Releases)-n):]) {
		versions = append(versions, entry.Version)
	}
	return versions
}

// Image returns the release's container image by digest, or "" if it has none.
func (e IndexEntry) Image(arch string) string {
	for _, image := range e.Images {
		if image.Architecture == arch && strings.Contains(image.DigestRef, "@sha256:") {
			return image.DigestRef
		}
	}
	return ""
}

func decode(name string, data []byte, out any) error {
	if err := json.Unmarshal(data, out); err != nil {
		return badMetadata(name, "%v", err)
	}
	return nil
}

func badMetadata(name, format string, args ...any) error {
	return diag.Errorf(diag.Pos{}, "bad-stream", "cannot use %s: %s", name, fmt.Sprintf(format, args...)).Err()
}
