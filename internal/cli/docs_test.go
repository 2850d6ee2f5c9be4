package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/cli"
	"github.com/imgforge/imgforge/internal/nodetest"
)

// An example is a fenced block whose first line names its file.
var example = regexp.MustCompile("(?s)```yaml\n(# (cluster\\.yaml|[\\w/-]+\\.(?:yaml|bu))\n.*?)```")

func docsRun(t *testing.T, args ...string) []byte {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := cli.Run(t.Context(), args, &stdout, &stderr); status != 0 || strings.Contains(stderr.String(), "warning:") {
		t.Fatalf("%q: exit status %d\n%s", args, status, &stderr)
	}
	return stdout.Bytes()
}

func validate(t *testing.T, kind, text string) error {
	t.Helper()
	schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(docsRun(t, "schema", kind)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", schema); err != nil {
		t.Fatal(err)
	}
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("schema.json").Validate(document)
}

// Each cluster.yaml in the docs renders, with the profiles and fragments of its page.
func TestExamplesInTheDocs(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	rendered := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		var clusters []string
		files := map[string]string{}
		for _, match := range example.FindAllStringSubmatch(string(text), -1) {
			contents, name := match[1], match[2]
			kind := strings.TrimSuffix(strings.TrimSuffix(strings.Split(name, "/")[0], ".yaml"), "s")
			if strings.HasSuffix(name, ".yaml") && kind != "addon" {
				if err := validate(t, kind, contents); err != nil {
					t.Errorf("%s: %s: %v", page, name, err)
				}
			}
			if kind == "cluster" {
				clusters = append(clusters, contents)
			} else if kind != "layer" { // layers name files and servers that only their authors have
				files[name] = contents
			}
		}
		for _, files["cluster.yaml"] = range clusters {
			t.Run(filepath.Base(page), func(t *testing.T) { docsRun(t, "-C", nodetest.Project(t, files), "render") })
			rendered++
		}
	}
	if rendered == 0 {
		t.Error("found no example")
	}
}

func TestSchemaAcceptsInitAndRefusesSlips(t *testing.T) {
	dir := t.TempDir()
	docsRun(t, "-C", dir, "init", "--masters", "3")
	text, err := os.ReadFile(filepath.Join(dir, "cluster.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if err := validate(t, "cluster", string(text)); err != nil {
		t.Error(err)
	}
	for _, slip := range []string{"name: a", "version: 1\nnode: []", "version: 1\npayload: iso", "version: 1\nnodes: [{name: a}]", "version: 1\nnetwork: {mtu: big}"} {
		if validate(t, "cluster", slip) == nil {
			t.Errorf("the schema accepts %q", slip)
		}
	}
}
