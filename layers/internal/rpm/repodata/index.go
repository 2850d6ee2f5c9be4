package repodata

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Index is repomd.xml.
type Index struct {
	Revision  string
	Primary   Data
	Filelists Data // zero if the repository has none
}

// Data is a document of the repository, as it is downloaded.
type Data struct {
	Location string // relative to the repository
	Checksum rpm.Checksum
	Size     int64 // 0 if not stated
}

// ParseIndex reads repomd.xml.
func ParseIndex(name string, r io.Reader) (*Index, error) {
	var index Index
	err := read(name, r, "repomd", func(d *document, e xml.StartElement) error {
		switch kind := attribute(e, "type"); {
		case e.Name.Local == "revision":
			return d.text(&index.Revision)
		case e.Name.Local == "data" && kind == "primary":
			return d.data(&index.Primary)
		case e.Name.Local == "data" && kind == "filelists":
			return d.data(&index.Filelists)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if index.Primary.Location == "" {
		return nil, fault(diag.Pos{File: name}, errors.New("it names no primary list of packages"))
	}
	return &index, nil
}

func (d *document) data(data *Data) error {
	size := "0"
	err := d.children(func(e xml.StartElement) error {
		switch e.Name.Local {
		case "location":
			data.Location = attribute(e, "href")
		case "checksum":
			return d.checksum(e, &data.Checksum)
		case "size":
			return d.text(&size)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !data.Checksum.Valid() {
		return fmt.Errorf("%q has no valid checksum", data.Location)
	}
	return cmp.Or(checkLocation(data.Location), parseSize(size, &data.Size))
}

func (d *document) checksum(e xml.StartElement, c *rpm.Checksum) error {
	c.Type = attribute(e, "type")
	if c.Type == "sha" {
		c.Type = "sha1"
	}
	err := d.text(&c.Hex)
	c.Hex = strings.ToLower(c.Hex)
	return err
}

func parseSize(text string, size *int64) error {
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 63)
	if err != nil {
		return fmt.Errorf("%q is not a size", text)
	}
	*size = int64(n)
	return nil
}
