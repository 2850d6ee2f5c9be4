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

// The formats of boot media. The last two come with others, and are never asked for.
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

// MediumSuffix follows a medium's name in that of its record.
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
	// Expires is when the first certificate or token on it does, if it has any.
	Expires time.Time `json:"expires,omitzero"`
	// Masters are the cluster's when it was made, if it holds a Kubernetes node's config.
	Masters []string `json:"masters,omitempty"`
	// Owner is then the digest of the public key of the cluster's authority.
	Owner   string `json:"owner,omitempty"`
	Command string `json:"command"` // makes it again
	Files   []File `json:"files"`   // from the record's folder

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

// Media returns the records of the media in an output folder, by path. Beside an
// error for those that it cannot use, it returns the rest.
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
			if faults, ok := errors.AsType[diag.List](err); ok {
				problems.Add(faults...)
			} else if err != nil {
				return media, err
			} else {
				media = append(media, m)
			}
		}
	}
	return media, problems.Err()
}
