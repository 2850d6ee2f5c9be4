package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
)

const programName = "imgforge"

// companions returns what an archive holds beside the program, by path.
func companions(target string) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	pages, err := filepath.Glob("docs/*.md")
	if err != nil {
		return nil, err
	}
	nestedPages, err := filepath.Glob("docs/*/*.md")
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(pages, nestedPages, []string{"README.md", "LICENSE"}) {
		if files[name], err = os.ReadFile(name); err != nil {
			return nil, err
		}
	}
	// Each has the name under which its shell looks for it.
	for shell, name := range map[string]string{"bash": "imgforge.bash", "zsh": "_imgforge", "fish": "imgforge.fish"} {
		var script bytes.Buffer
		if cli.Run(context.Background(), []string{"completion", shell}, &script, os.Stderr) != 0 {
			return nil, fmt.Errorf("no completion for %s", shell)
		}
		files["completions/"+name] = script.Bytes()
	}
	files["THIRD-PARTY-LICENSES"], err = licences(target)
	return files, err
}

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|unlicense|patents)`)

// licences gathers the notices of the modules that are linked in, which their terms ask of a binary.
func licences(target string) ([]byte, error) {
	listed, err := goFor(target, "list", "-deps", "-f",
		"{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}", mainPackage)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listed)))) {
		module, dir, ok := strings.Cut(strings.TrimSpace(line), "\t")
		if !ok {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&text, "======== %s\n\n", module)
		for _, entry := range entries {
			if !entry.IsDir() && licenceFile.MatchString(entry.Name()) {
				notice, err := os.ReadFile(filepath.Join(dir, entry.Name()))
				if err != nil {
					return nil, err
				}
				fmt.Fprintf(&text, "%s\n", notice)
			}
		}
	}
	return text.Bytes(), nil
}

// archive leaves out all that varies between machines: order, owners, the umask and the clock.
func archive(folder string, files map[string][]byte, modified time.Time) ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: folder + "/" + name, Mode: 0o644, Size: int64(len(files[name])), ModTime: modified}
		if name == programName {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipped.Close())
	return out.Bytes(), err
}
