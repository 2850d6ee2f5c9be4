package rig

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
)

// writeTar writes a layer of executable files, copied from local ones, and symbolic links.
func writeTar(name string, files, links map[string]string) error {
	headers := map[string]*tar.Header{"tmp": {Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}}
	for name, target := range links {
		headers[name] = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777}
	}
	for name := range files {
		headers[name] = &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o755}
	}
	for _, name := range slices.Collect(maps.Keys(headers)) {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			headers[dir] = cmp.Or(headers[dir], &tar.Header{Name: dir + "/", Typeflag: tar.TypeDir, Mode: 0o755})
		}
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	defer out.Close()
	w := tar.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := writeEntry(w, headers[name], files[name]); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), out.Close())
}

func writeEntry(w *tar.Writer, header *tar.Header, source string) error {
	if source == "" {
		return w.WriteHeader(header)
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Size = info.Size()
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}
