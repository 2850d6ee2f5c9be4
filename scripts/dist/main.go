// Command dist writes the release archives and their checksums. Run it at the top
// of the checkout, as `make dist` does. One commit and one version of Go always
// give the same bytes.
package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

const (
	allTargets      = "darwin/amd64 darwin/arm64 linux/amd64 linux/arm64"
	mainPackage     = "./cmd/imgforge"
	versionVariable = "github.com/imgforge/imgforge/cmd/imgforge/cli.releaseVersion"
)

var validVersion = regexp.MustCompile(`^v\d[-+.0-9A-Za-z]*$`)

func main() {
	version := flag.String("version", "", "such as v1.0.0 (default: from git)")
	targets := flag.String("targets", "", "OS/ARCH pairs, with spaces between them (default: "+allTargets+")")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	log.SetFlags(0)
	if err := release(*version, strings.Fields(cmp.Or(*targets, allTargets)), *out); err != nil {
		log.Fatal("dist: ", err)
	}
}

func release(version string, targets []string, out string) error {
	if version != "" && !validVersion.MatchString(version) {
		return fmt.Errorf("%q is not a version such as v1.0.0", version)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, target := range targets {
		name, data, err := pack(version, target)
		if err == nil {
			err = atomicfile.Write(filepath.Join(out, name), data, 0o644)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), name)
		fmt.Println(filepath.Join(out, name))
	}
	return atomicfile.Write(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// pack returns one target's archive, and its name.
func pack(version, target string) (name string, data []byte, err error) {
	program, err := build(version, target)
	if err != nil {
		return "", nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil {
		return "", nil, err
	}
	version = cmp.Or(version, info.Main.Version)
	if !validVersion.MatchString(version) {
		return "", nil, errors.New("git does not know this folder's version: run `make dist VERSION=v1.2.3`")
	}
	modified := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, setting := range info.Settings {
		if committed, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			modified = committed
		}
	}
	files, err := companions(target)
	if err != nil {
		return "", nil, err
	}
	files[programName] = program
	folder := strings.Join([]string{programName, version, strings.ReplaceAll(target, "/", "_")}, "_")
	data, err = archive(folder, files, modified)
	return folder + ".tar.gz", data, err
}

func build(version, target string) ([]byte, error) {
	temp, err := os.MkdirTemp("", "dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(temp)
	path := filepath.Join(temp, programName)
	if _, err := goFor(target, "build", "-trimpath", "-ldflags",
		"-s -w -X "+versionVariable+"="+version, "-o", path, mainPackage); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// goFor runs Go without those of the caller's settings that would change the result.
func goFor(target string, args ...string) ([]byte, error) {
	system, arch, ok := strings.Cut(target, "/")
	if !ok {
		return nil, errors.New("write a target as OS/ARCH")
	}
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOAMD64=v1",
		"GOARM64=v8.0", "GOFIPS140=off", "GOEXPERIMENT=", "GOFLAGS=-mod=readonly", "GOWORK=off")
	cmd.Stderr = os.Stderr
	return cmd.Output()
}
