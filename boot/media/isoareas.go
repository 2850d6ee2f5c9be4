package media

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/ulikunitz/xz"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fileinfo"
	"github.com/imgforge/imgforge/internal/kargs"
)

const isoBlock = 2048

// area is an embed area: a part of a live ISO that is meant to be overwritten in place.
type area struct{ offset, size int64 }

// embedAreas are where a live ISO takes an initrd and its kernel arguments.
type embedAreas struct {
	initrd     area
	initrdFile string
	arguments  []argumentsArea // one for each boot loader
	defaults   string
}

type argumentsArea struct {
	area
	end, pad string
}

// findAreas reads where the areas are, from the JSON files that the ISO has for this purpose.
func findAreas(path string) (a embedAreas, err error) {
	f, err := os.Open(path)
	if err != nil {
		return a, err
	}
	defer f.Close()
	size, err := fileinfo.Size(path)
	if err != nil {
		return a, err
	}
	iso, err := iso9660.Read(file.New(f, true), size, 0, isoBlock)
	if err == nil {
		err = errors.Join(a.findInitrd(iso), a.findArguments(iso))
	}
	if err != nil {
		return a, fmt.Errorf("the release's ISO is not a CoreOS live ISO with embed areas: %w", err)
	}
	return a, nil
}

func (a *embedAreas) findInitrd(iso *iso9660.FileSystem) (err error) {
	info := struct {
		File           string
		Offset, Length int64
	}{File: "images/ignition.img"}
	const name = "coreos/igninfo.json"
	if _, absent := iso.Stat(name); absent == nil { // ISOs from before 2023 lack the file
		err = readJSON(iso, name, &info)
	}
	if err == nil {
		a.initrdFile = info.File
		a.initrd, err = locate(iso, info.File, info.Offset, info.Length)
	}
	return err
}

func (a *embedAreas) findArguments(iso *iso9660.FileSystem) error {
	var info struct {
		Default string
		Size    int64
		Files   []struct {
			Path, End, Pad string
			Offset         int64
		}
	}
	if err := readJSON(iso, "coreos/kargs.json", &info); err != nil {
		return err
	}
	a.defaults = info.Default
	if len(info.Files) == 0 || info.Size <= 0 {
		return errors.New("coreos/kargs.json lists no area")
	}
	for _, f := range info.Files {
		found, err := locate(iso, f.Path, f.Offset, info.Size)
		if err != nil {
			return err
		}
		a.arguments = append(a.arguments, argumentsArea{found, cmp.Or(f.End, "\n"), cmp.Or(f.Pad, "#")})
	}
	return nil
}

func readJSON(iso fs.ReadFileFS, name string, value any) error {
	text, err := iso.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// locate returns where a part of a file is in the ISO. A size of 0 means the rest of the file.
func locate(iso *iso9660.FileSystem, name string, offset, size int64) (area, error) {
	info, err := iso.Stat(name)
	if err != nil {
		return area{}, fmt.Errorf("%s: %w", name, err)
	}
	stat, ok := info.Sys().(*iso9660.StatT)
	size = cmp.Or(size, info.Size()-offset)
	if !ok || offset < 0 || size <= 0 || offset+size > info.Size() {
		return area{}, fmt.Errorf("its area lies outside %s", name)
	}
	return area{int64(stat.Location)*isoBlock + offset, size}, nil
}

// fill writes an initrd, and the changed default arguments, into the ISO at path.
func (a embedAreas) fill(path string, initrd []byte, arguments kargs.Change) error {
	if int64(len(initrd)) > a.initrd.size {
		return fmt.Errorf("the config takes %d bytes, and the ISO has room for %d", len(initrd), a.initrd.size)
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	write := func(to area, data []byte, pad string) error {
		_, err := f.WriteAt(append(bytes.Clone(data), strings.Repeat(pad[:1], int(to.size)-len(data))...), to.offset)
		return err
	}
	line := arguments.Apply(a.defaults)
	for _, to := range a.arguments {
		if int64(len(line+to.end)) > to.size {
			return diag.Errorf(diag.Pos{}, "bad-kernel-argument",
				"the kernel arguments take %d bytes, and the ISO has room for %d", len(line), to.size-1).
				WithHint("drop some, or set them with sysctls or modprobe.d").Err()
		}
		if err := write(to.area, []byte(line+to.end), to.pad); err != nil {
			return err
		}
	}
	return errors.Join(write(a.initrd, initrd, "\x00"), f.Close())
}

// compressedArchive returns an initrd in xz with CRC32, which is the only checksum that the kernel's decoder accepts.
func compressedArchive(files []memFile) ([]byte, error) {
	var out bytes.Buffer
	w, err := xz.WriterConfig{CheckSum: xz.CRC32}.NewWriter(&out)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(archive(files))
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
