// Package nodetest renders projects for tests, and reads the results back with Ignition's own parser.
//
// This package is for imgforge's own commands, and may change in any release.
package nodetest

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coreos/ignition/v2/config/v3_6"
	"github.com/coreos/ignition/v2/config/v3_6/types"
	"github.com/vincent-petithory/dataurl"

	"github.com/imgforge/imgforge/render"
)

// Project writes files, by their paths, into a new folder and returns it.
func Project(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(dir, name), []byte(text), 0o644)
	}
	return dir
}

func write(t testing.TB, path string, data []byte, mode fs.FileMode) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, mode); err != nil {
		t.Fatal(err)
	}
}

// Render renders every node of the project in dir, by the names of their files.
func Render(t testing.TB, dir string) map[string]*Node {
	t.Helper()
	w, err := render.Open(dir, filepath.Join(dir, "out"), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	selected, err := w.Select("", "")
	if err != nil {
		t.Fatal(err)
	}
	result, err := w.Render(t.Context(), selected, render.Inputs{})
	if err != nil {
		t.Fatal(err)
	}
	nodes := map[string]*Node{}
	for _, r := range result.Nodes {
		n := Parse(t, r.Config.AppendIgnition(nil))
		n.Butane = r.AppendButane(nil)
		nodes[r.Node.Output()] = n
	}
	return nodes
}

// Node is a rendered node.
type Node struct {
	Ignition, Butane []byte
	Config           types.Config
	// Files holds what Ignition writes from the config itself, units and drop-ins too.
	Files map[string]File
}

// File is a file on a node.
type File struct {
	Mode fs.FileMode
	Text string
}

// Parse reads an Ignition config, which must be valid.
func Parse(t testing.TB, ignition []byte) *Node {
	t.Helper()
	config, report, err := v3_6.ParseCompatibleVersion(ignition)
	if err != nil {
		t.Fatalf("Ignition refuses the config: %v\n%s", err, report)
	}
	n := &Node{Ignition: ignition, Config: config, Files: map[string]File{}}
	for _, f := range config.Storage.Files {
		file := File{Mode: 0o644, Text: Contents(t, f.Contents)}
		if f.Mode != nil {
			file.Mode = fs.FileMode(*f.Mode)
		}
		for _, more := range f.Append {
			file.Text += Contents(t, more)
		}
		n.Files[f.Path] = file
	}
	for _, unit := range config.Systemd.Units {
		path := "/etc/systemd/system/" + unit.Name
		if unit.Contents != nil {
			n.Files[path] = File{0o644, *unit.Contents}
		}
		for _, dropin := range unit.Dropins {
			if dropin.Contents != nil {
				n.Files[path+".d/"+dropin.Name] = File{0o644, *dropin.Contents}
			}
		}
	}
	return n
}

// Contents returns the bytes of a data URL, and "" for any other resource.
func Contents(t testing.TB, r types.Resource) string {
	t.Helper()
	if r.Source == nil || !bytes.HasPrefix([]byte(*r.Source), []byte("data:")) {
		return ""
	}
	url, err := dataurl.DecodeString(*r.Source)
	if err != nil {
		t.Fatal(err)
	}
	if r.Compression == nil || *r.Compression == "" {
		return string(url.Data)
	}
	reader, err := gzip.NewReader(bytes.NewReader(url.Data))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Text returns a file that the node must have.
func (n *Node) Text(t testing.TB, path string) string {
	t.Helper()
	file, ok := n.Files[path]
	if !ok {
		t.Fatalf("the node has no %s", path)
	}
	return file.Text
}

// Tree writes the node's files and folders under a new root, and returns it.
func (n *Node) Tree(t testing.TB) string {
	t.Helper()
	root := t.TempDir()
	for path, file := range n.Files {
		write(t, filepath.Join(root, path), []byte(file.Text), file.Mode)
	}
	for _, dir := range n.Config.Storage.Directories {
		mode := fs.FileMode(0o755)
		if dir.Mode != nil {
			mode = fs.FileMode(*dir.Mode)
		}
		if err := os.MkdirAll(filepath.Join(root, dir.Path), mode); err != nil {
			t.Fatal(err)
		}
	}
	return root
}
