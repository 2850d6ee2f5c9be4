package workspace_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/nodetest"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/workspace"
)

// dump returns every value that can be reached from v, unexported ones too. It stops at
// fragments, which hold the project's open files, and at pointers that it has seen.
func dump(v reflect.Value, seen map[uintptr]bool) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || seen[v.Pointer()] || v.Type() == reflect.TypeFor[*butane.Fragment]() {
			return fmt.Sprint(v.Pointer())
		}
		seen[v.Pointer()] = true
		return dump(v.Elem(), seen)
	case reflect.Struct:
		for i := range v.NumField() {
			parts = append(parts, v.Type().Field(i).Name+":"+dump(v.Field(i), seen))
		}
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, dump(v.Index(i), seen))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			parts = append(parts, fmt.Sprint(key)+":"+dump(v.MapIndex(key), seen))
		}
	default:
		return fmt.Sprint(v)
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func TestNoRenderChangesTheProject(t *testing.T) {
	const header = "variant: fcos\nversion: 1.5.0\n"
	dir := nodetest.Project(t, map[string]string{
		"cluster.yaml": `version: 1
kubernetes: {endpoint: 192.0.2.10, vip: true}
butane: [own.bu]
nodes:
- {name: m1, role: master, address: 192.0.2.11/24}
- {name: m2, role: master, address: 192.0.2.12/24}
- {name: m3, role: master, address: 192.0.2.13/24}
`,
		"own.bu": header + "storage: {files: [{path: /etc/payload, contents: {inline: 'payload=${{ node.payload }}'}}]}\n",
	})
	w, err := workspace.Open(dir, filepath.Join(dir, "out"), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	extra, problems := butane.Literal("extra.bu", []byte(header+"storage: {files: [{path: /etc/extra, contents: {inline: more}}]}\n"))
	if problems != nil {
		t.Fatal(problems)
	}
	master := w.Project.Masters[0]
	render := func(in workspace.Inputs) string {
		t.Helper()
		result, err := w.Render(t.Context(), w.Project.All(), in)
		if err != nil {
			t.Fatal(err)
		}
		if result.Nodes[0].Node != master {
			t.Error("the result does not hold the node that was asked for")
		}
		return string(result.Nodes[0].AppendButane(nil))
	}
	snapshot := func() string { return dump(reflect.ValueOf(w.Project), map[uintptr]bool{}) }
	loaded := snapshot()
	ordinary := render(workspace.Inputs{})

	asExtension := map[*project.Role]imagespec.Payload{master.Role: imagespec.Extension}
	for name, c := range map[string]struct {
		in   workspace.Inputs
		want string // in the first master's config
	}{
		"dry run":      {workspace.Inputs{Secrets: workspace.DryRun}, ordinary},
		"throwaway":    {workspace.Inputs{Secrets: workspace.Throwaway}, "PRIVATE KEY"},
		"for review":   {workspace.Inputs{Secrets: workspace.Redacted, Builds: workspace.OptionalBuilds}, "cannot be booted"},
		"rejoin":       {workspace.Inputs{Rejoin: "m1"}, "MAY_FORM=''"},
		"another's":    {workspace.Inputs{Rejoin: "m2", NewKeys: "m3", NewCluster: true}, ordinary},
		"unbuilt":      {workspace.Inputs{Payloads: asExtension, Builds: workspace.OptionalBuilds}, "payload=extension"},
		"no extension": {workspace.Inputs{Payloads: asExtension, WithoutExtension: []string{"master"}}, "payload=extension"},
		"a fragment":   {workspace.Inputs{Fragment: extra}, "/etc/extra"},
		"additions":    {workspace.Inputs{Additions: func(*project.Node) []*butane.Fragment { return []*butane.Fragment{extra} }}, "/etc/extra"},
	} {
		got := render(c.in)
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: the config lacks %.60q", name, c.want)
		}
		// A master that is rendered as a copy must not take the original for another master.
		if strings.Count(got, "192.0.2.11") != strings.Count(ordinary, "192.0.2.11") && c.in.Secrets != workspace.Redacted {
			t.Errorf("%s: the master names its own address in other places", name)
		}
		if snapshot() != loaded {
			t.Fatalf("%s: the project has changed", name)
		}
		if render(workspace.Inputs{}) != ordinary {
			t.Errorf("%s: the next ordinary render differs", name)
		}
	}
}
