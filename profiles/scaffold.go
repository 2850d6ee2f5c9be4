package profiles

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

// The most machines that fit the example network's numbering.
const (
	MaxMasters = 9
	MaxWorkers = 230
)

//go:embed cluster.yaml.tmpl
var clusterTemplate string

type machine struct{ Name, Role, Address string }

// example is the data for clusterTemplate.
type example struct {
	Name, Version  string
	DHCP, NoWorker bool
	Machines       []machine
}

// ScaffoldOptions say which machines a new project lists.
type ScaffoldOptions struct {
	Masters, Workers int
	// DHCP asks for one master that needs no address. It has no endpoint, so nothing can join it.
	DHCP bool
}

// Scaffold starts an example project in dir, and returns the files that it wrote. It replaces nothing.
func Scaffold(ctx context.Context, dir string, o ScaffoldOptions) (written []string, err error) {
	var text bytes.Buffer
	if err := template.Must(template.New("").Parse(clusterTemplate)).Execute(&text, exampleCluster(dir, o)); err != nil {
		return nil, err
	}
	files := map[string][]byte{".gitignore": []byte("/out/\n/secrets/\n/pki/*.key\n"), ClusterFileName: text.Bytes()}
	return Create(ctx, dir, files, "edit it, or start another with `imgforge -C FOLDER init`")
}

// Create writes the files of a new project in dir, and returns their paths. It leaves out any file that exists already.
// If cluster.yaml exists, Create fails with the given hint. It writes that file last, so an interrupted run can be repeated.
func Create(ctx context.Context, dir string, files map[string][]byte, hint string) (written []string, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if _, err := os.Lstat(filepath.Join(dir, ClusterFileName)); err == nil {
		return nil, diag.Errorf(diag.Pos{File: ClusterFileName}, "exists", "there is a project here already").
			WithHint("%s", hint).Err()
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return name == ClusterFileName })
	for _, name := range append(others, ClusterFileName) {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return written, err
		}
		if err := atomicfile.Write(path, files[name], 0o644); err != nil {
			return written, err
		}
		written = append(written, path)
	}
	return written, nil
}

var notInClusterName = regexp.MustCompile(`[^a-z0-9]+`)

func exampleCluster(dir string, o ScaffoldOptions) example {
	c := example{Name: "lab", Version: DefaultVersion.String(), DHCP: o.DHCP, NoWorker: o.Workers == 0}
	if absolute, err := filepath.Abs(dir); err == nil {
		name := strings.Trim(notInClusterName.ReplaceAllString(strings.ToLower(filepath.Base(absolute)), "-"), "-")
		if name != "" && len(name) <= 63 {
			c.Name = name
		}
	}
	for i := 1; i <= o.Masters; i++ {
		c.Machines = append(c.Machines, machine{fmt.Sprint("m", i), "master", fmt.Sprintf("192.0.2.%d/24", 10+i)})
	}
	for i := 1; i <= o.Workers; i++ {
		c.Machines = append(c.Machines, machine{fmt.Sprint("w", i), "worker", fmt.Sprintf("192.0.2.%d/24", 20+i)})
	}
	if len(c.Machines) == 1 {
		c.Machines[0].Name = "master" // as in a project that lists no node
	}
	return c
}
