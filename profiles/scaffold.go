package profiles

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

type cluster struct {
	Name, Version  string
	DHCP, NoWorker bool
	Machines       []machine
}

// Options say which machines a new project lists.
type ScaffoldOptions struct {
	Masters, Workers int
	// DHCP asks for one master that needs no address. It has no endpoint, so nothing can join it.
	DHCP bool
}

// Write starts a project in dir, and returns the files that it wrote. It
// replaces nothing.
func Scaffold(ctx context.Context, dir string, o ScaffoldOptions) (written []string, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	if exists(ClusterFileName) {
		return nil, diag.Errorf(diag.Pos{File: ClusterFileName}, "exists", "there is a project here already").
			WithHint("edit it, or start another with `imgforge -C FOLDER init`").Err()
	}
	var text bytes.Buffer
	if err := template.Must(template.New("").Parse(clusterTemplate)).Execute(&text, describe(dir, o)); err != nil {
		return nil, err
	}
	write := func(name string, data []byte) {
		if err == nil && !exists(name) {
			written, err = append(written, filepath.Join(dir, name)), atomicfile.Write(filepath.Join(dir, name), data, 0o644)
		}
	}
	write(".gitignore", []byte("/out/\n/secrets/\n/pki/*.key\n"))
	write(ClusterFileName, text.Bytes())
	return written, err
}

var notInClusterName = regexp.MustCompile(`[^a-z0-9]+`)

func describe(dir string, o ScaffoldOptions) cluster {
	c := cluster{Name: "lab", Version: DefaultVersion.String(), DHCP: o.DHCP, NoWorker: o.Workers == 0}
	if absolute, err := filepath.Abs(dir); err == nil {
		if name := strings.Trim(notInClusterName.ReplaceAllString(strings.ToLower(filepath.Base(absolute)), "-"),
			"-"); name != "" && len(name) <= 63 {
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
