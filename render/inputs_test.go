package render_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

// dump returns every value that can be reached from v, unexported ones too. It stops at
// fragments, which hold the project's open files, and at pointers that it has seen.
func dump(v reflect.Value, seen map[uintptr]bool) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || seen[v.Pointer()] || v.Type() == reflect.TypeFor[*ignition.Fragment]() {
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
	w, err := render.Open(dir, filepath.Join(dir, "out"), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	extra, problems := ignition.Literal(ignition.ByUser, "extra.bu",
		[]byte(header+"storage: {files: [{path: /etc/extra, contents: {inline: more}}]}\n"))
	if problems != nil {
		t.Fatal(problems)
	}
	master := w.Project.Masters[0]
	firstConfig := func(in render.Inputs) string {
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
	ordinary := firstConfig(render.Inputs{})

	asExtension := map[*profiles.Role]layers.Payload{master.Role: layers.PayloadExtension}
	for name, c := range map[string]struct {
		in   render.Inputs
		want string // in the first master's config
	}{
		"dry run":      {render.Inputs{Secrets: render.DryRun}, ordinary},
		"throwaway":    {render.Inputs{Secrets: render.Throwaway}, "PRIVATE KEY"},
		"for review":   {render.Inputs{Secrets: render.Redacted, Builds: render.OptionalBuilds}, "cannot be booted"},
		"rejoin":       {render.Inputs{Rejoin: "m1"}, "MAY_FORM=''"},
		"another's":    {render.Inputs{Rejoin: "m2", NewKeys: "m3", NewCluster: true}, ordinary},
		"unbuilt":      {render.Inputs{Payloads: asExtension, Builds: render.OptionalBuilds}, "payload=extension"},
		"no extension": {render.Inputs{Payloads: asExtension, WithoutExtension: []string{"master"}}, "payload=extension"},
		"a fragment":   {render.Inputs{Fragment: extra}, "/etc/extra"},
		"additions": {render.Inputs{Additions: func(*profiles.Node) []*ignition.Fragment {
			return []*ignition.Fragment{extra}
		}}, "/etc/extra"},
	} {
		got := firstConfig(c.in)
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: the config lacks %.60q", name, c.want)
		}
		// A master that is rendered as a copy must not take the original for another master.
		if strings.Count(got, "192.0.2.11") != strings.Count(ordinary, "192.0.2.11") && c.in.Secrets != render.Redacted {
			t.Errorf("%s: the master names its own address in other places", name)
		}
		if snapshot() != loaded {
			t.Fatalf("%s: the project has changed", name)
		}
		if firstConfig(render.Inputs{}) != ordinary {
			t.Errorf("%s: the next ordinary render differs", name)
		}
	}
}
