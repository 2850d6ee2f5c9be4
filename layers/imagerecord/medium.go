package imagerecord

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// The formats of boot media. InstallDisk and ConfigDrive are made along with others, and cannot be asked for.
const (
	PXE         Format = "pxe"
	ISO         Format = "iso"
	QCOW2       Format = "qcow2"
	Raw         Format = "raw"
	InstallDisk Format = "raw.zst"
	ConfigDrive Format = "config-drive"
)

// MediaFormats lists the media that a user can ask for.
var MediaFormats = []Format{PXE, ISO, QCOW2, Raw}

// MediumSuffix is added to a medium's name to get the name of its record.
const MediumSuffix = ".medium.json"

// Medium is the record beside a disk, an ISO or a PXE set.
type Medium struct {
	Version  int    `json:"version"`
	Format   Format `json:"format"`
	Role     string `json:"role"`
	Node     string `json:"node,omitempty"` // empty if it serves the whole role
	Platform string `json:"platform,omitempty"`
	Inputs   string `json:"inputs"`
	// Digest is that of the file, or of a folder's list of checksums.
	Digest string `json:"digest"`
	// Stock and Image are the digests of what a disk was made from.
	Stock string `json:"stock,omitempty"`
	Image string `json:"image,omitempty"`
	// Expires is the earliest expiry of a certificate or token on the medium, if it has any.
	Expires time.Time `json:"expires,omitzero"`
	// Masters lists the cluster's masters at the time of the build, if the medium holds a Kubernetes node's config.
	Masters []string `json:"masters,omitempty"`
	// Owner identifies the cluster of such a medium, by the digest of its CA's public key.
	Owner   string `json:"owner,omitempty"`
	Command string `json:"command"` // the command that builds the medium again
	Files   []File `json:"files"`   // with paths from the record's folder

	Path string `json:"-"` // of the medium itself
}

// NodesDir returns the folder for media that hold one node's keys.
func NodesDir(outDir string) string { return filepath.Join(Dir(outDir), "nodes") }

// ReadMedium returns the record of the medium at path.
func ReadMedium(path string) (Medium, error) {
	data, err := os.ReadFile(path + MediumSuffix)
	if err != nil {
		return Medium{}, err
	}
	m := Medium{Path: path}
	err = json.Unmarshal(data, &m)
	switch {
	case m.Version != Version && m.Version != 0:
		err = fmt.Errorf("it has version %d, and this imgforge reads version %d", m.Version, Version)
	case err == nil && (m.Version == 0 || len(m.Files) == 0):
		err = errors.New("it describes no medium")
	}
	if err != nil {
		return Medium{}, diag.Errorf(diag.Pos{File: path + MediumSuffix}, "bad-build", "cannot use this record: %v", err).
			WithHint("build the medium again, or remove both").Err()
	}
	return m, nil
}

// Media returns the records of the media in an output folder, by path. If some cannot be used,
// it returns the others as well as the error.
func Media(outDir string) (media []Medium, err error) {
	var problems diag.List
	for _, dir := range []string{Dir(outDir), NodesDir(outDir)} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return media, err
		}
		for _, entry := range entries {
			path, isRecord := strings.CutSuffix(filepath.Join(dir, entry.Name()), MediumSuffix)
			if _, err := os.Stat(path); !isRecord || errors.Is(err, fs.ErrNotExist) {
				continue
			}
			m, err := ReadMedium(path)
			if err == nil {
				media = append(media, m)
			} else if problems.Collect(err) != nil {
				return media, err
			}
		}
	}
	return media, problems.Err()
}
