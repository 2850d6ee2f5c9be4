package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
)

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
	for _, slip := range []string{"name: a", "version: 1\nnode: []", "version: 1\npayload: iso",
		"version: 1\nnodes: [{name: a}]", "version: 1\nnetwork: {mtu: big}"} {
		if validate(t, "cluster", slip) == nil {
			t.Errorf("the schema accepts %q", slip)
		}
	}
}
