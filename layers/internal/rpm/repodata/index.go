package repodata

import (
	"errors"
	"fmt"
	"io"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Index is repomd.xml.
type Index struct {
	Primary   Data
	Filelists Data // zero if the repository has none
}

// Data is a document of the repository, as it is downloaded.
type Data struct {
	Location string // relative to the repository
	Checksum rpm.Checksum
	Size     int64 // 0 if not stated
}

type dataElement struct {
	Type     string   `xml:"type,attr"`
	Location location `xml:"location"`
	Checksum checksum `xml:"checksum"`
	Size     size     `xml:"size"`
}

// ParseIndex reads repomd.xml.
func ParseIndex(name string, r io.Reader) (*Index, error) {
	var index Index
	wanted := map[string]*Data{"primary": &index.Primary, "filelists": &index.Filelists}
	err := decodeEach(name, r, "repomd", "data", func(e *dataElement) error {
		data := wanted[e.Type]
		if data == nil {
			return nil
		}
		*data = Data{Location: e.Location.Href, Checksum: e.Checksum.value(), Size: int64(e.Size)}
		if !data.Checksum.Valid() {
			return fmt.Errorf("%q has no valid checksum", data.Location)
		}
		return checkLocation(data.Location)
	})
	if err != nil {
		return nil, err
	}
	if index.Primary.Location == "" {
		return nil, fault(diag.Pos{File: name}, errors.New("it names no primary list of packages"))
	}
	return &index, nil
}
