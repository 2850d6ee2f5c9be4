package fcos

import "strings"

// BuildFile is one of the files in a build's folder.
type BuildFile struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// Build is the part of a build's meta.json that describes its container image.
type Build struct {
	// Archive is the OCI archive that was pushed to the registry.
	Archive BuildFile `json:"ostree"`
	// Manifest is a copy of that image's manifest. Old builds have none.
	Manifest BuildFile `json:"oci-manifest"`
}

// BuildFolder returns the URL, with its slash, of the folder that holds one of
// a release's artifacts. The build's meta.json and all its files are there too.
func BuildFolder(artifactURL string) string {
	return artifactURL[:strings.LastIndexByte(artifactURL, '/')+1]
}

// ParseBuild reads a meta.json. name is for messages.
func ParseBuild(name string, data []byte) (Build, error) {
	var meta struct {
		Images Build `json:"images"`
	}
	if err := decode(name, data, &meta); err != nil {
		return Build{}, err
	}
	if file := meta.Images.Archive.Path; !strings.HasSuffix(file, ".ociarchive") || strings.Contains(file, "/") {
		return Build{}, badMetadata(name, "it names no OCI archive")
	}
	return meta.Images, nil
}

// DevelopmentURL returns the URL that one of Fedora's release repositories has until the day of that release,
// or "" for any other repository. The `next` stream moves to a Fedora release some weeks before that day.
func DevelopmentURL(repository string) string {
	const fedora = "https://dl.fedoraproject.org/pub/fedora/linux/"
	if rest, ok := strings.CutPrefix(repository, fedora+"releases/"); ok {
		return fedora + "development/" + rest
	}
	return ""
}
