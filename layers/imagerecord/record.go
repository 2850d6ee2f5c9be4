// Package imagerecord reads the records in out/images that say what has been built, and from what: ROLE.json for
// a role's images, and a record beside each boot medium.
//
// This package is for imgforge's own commands, and may change in any release.
package imagerecord

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/internal/diag"
)

// Version is the format that this release reads and writes.
const Version = 1

// Format is a kind of artifact.
type Format string

// The formats of a role's image.
const (
	OCI           Format = "oci"
	Extension     Format = "extension"
	Containerfile Format = "containerfile"
)

// Formats lists the formats of a role's image.
var Formats = []Format{OCI, Extension, Containerfile}

// Name returns the name of a role's artifact in the images folder.
func (f Format) Name(role string) string {
	if f == Extension {
		return role + ".sysext.raw"
	}
	return role + "." + string(f)
}

// Record is the whole file.
type Record struct {
	Version   int                 `json:"version"`
	Role      string              `json:"role"`
	Artifacts map[Format]Artifact `json:"artifacts"`
}

// Artifact is one build.
type Artifact struct {
	Inputs
	// Digest is that of an image's manifest, an extension's file, or a
	// Containerfile folder's list of checksums.
	Digest string  `json:"digest"`
	Base   string  `json:"base"`             // the digest of the base's manifest
	Layers []Layer `json:"layers,omitempty"` // those added to the base
	Files  []File  `json:"files"`            // all that the build wrote, except this record
	// Etc is what belongs in /etc. An image holds it, and lists it here without
	// contents. For an extension, Ignition writes it.
	Etc []EtcEntry `json:"etc"`
}

// Layer is an OCI layer.
type Layer struct {
	Name   string  `json:"name"`
	Inputs string  `json:"inputs"` // equal for layers with the same files
	Digest v1.Hash `json:"digest"`
	DiffID v1.Hash `json:"diffID"`
	Size   int64   `json:"size"`
}

// File is a file of an artifact.
type File struct {
	Path   string `json:"path"` // from the images folder, with slashes
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// EtcEntry is something in /etc.
type EtcEntry struct {
	Path     string `json:"path"`
	Type     string `json:"type"` // one of the three below
	Mode     uint32 `json:"mode"`
	UID      int    `json:"uid,omitempty"`
	GID      int    `json:"gid,omitempty"`
	Target   string `json:"target,omitempty"`
	Contents []byte `json:"contents,omitempty"`
}

// The types of EtcEntry.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeLink      = "link"
)

// Dir returns the images folder of an output folder.
func Dir(outDir string) string { return filepath.Join(outDir, "images") }

// Path returns the name of a role's record.
func Path(outDir, role string) string { return filepath.Join(Dir(outDir), role+".json") }

// Read returns a role's record, which has no artifacts if there is no file.
// If the file cannot be used, it returns an empty record as well as the error.
func Read(outDir, role string) (Record, error) {
	empty := Record{Version: Version, Role: role, Artifacts: map[Format]Artifact{}}
	data, err := os.ReadFile(Path(outDir, role))
	if errors.Is(err, fs.ErrNotExist) {
		return empty, nil
	} else if err != nil {
		return empty, err
	}
	var r Record
	err = json.Unmarshal(data, &r)
	switch {
	case r.Version != Version && r.Version != 0:
		err = fmt.Errorf("it has version %d, and this imgforge reads version %d", r.Version, Version)
	case err == nil && (r.Version == 0 || r.Role != role || r.Artifacts == nil):
		err = fmt.Errorf("it is not the record of role %s", role)
	}
	if err != nil {
		return empty, diag.Errorf(diag.Pos{File: Path(outDir, role)}, "bad-build",
			"cannot use the record of the last build: %v", err).
			WithHint("run `imgforge build --role %s`", role).Err()
	}
	return r, nil
}

// JSON returns the contents of the record's file.
func (r Record) JSON() ([]byte, error) {
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}
