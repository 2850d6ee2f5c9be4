package yamlfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
)

// Setting is one value that a file set. The items of a list share its key.
type Setting struct {
	Key   string   `json:"key"` // with dots between its parts
	Value string   `json:"value"`
	Pos   diag.Pos `json:"position"`
}

// Settings lists what is set in a struct of the kind that Decode fills.
func Settings[T any](prefix string, value T) []Setting {
	return settingsIn(prefix, reflect.ValueOf(&value).Elem(), diag.Pos{})
}

func settingsIn(key string, v reflect.Value, at diag.Pos) (all []Setting) {
	below := func(name string) string { return strings.TrimPrefix(key+"."+name, ".") }
	switch field := v.Addr().Interface().(type) {
	case **yaml.Node:
		return treeSettings(key, *field, at.File)
	case switchable:
		all = settingsIn(key, reflect.ValueOf(field.on()).Elem(), at)
	case positioned:
		inner, pos := field.target()
		return settingsIn(key, inner, *pos)
	}
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			all = append(all, settingsIn(key, v.Index(i), at)...)
		}
	case reflect.Map:
		names := v.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, name := range names {
			item := reflect.New(v.Type().Elem()).Elem()
			item.Set(v.MapIndex(name))
			all = append(all, settingsIn(below(name.String()), item, at)...)
		}
	case reflect.Struct:
		for _, name := range sortedKeys(fieldsOf(v.Type())) {
			all = append(all, settingsIn(below(name), v.FieldByIndex(fieldsOf(v.Type())[name]), at)...)
		}
	default:
		if at != (diag.Pos{}) {
			all = []Setting{{key, fmt.Sprint(v), at}}
		}
	}
	return all
}

func treeSettings(key string, n *yaml.Node, file string) (all []Setting) {
	switch {
	case n == nil:
	case n.Kind == yaml.ScalarNode:
		all = []Setting{{key, n.Value, PosOf(file, n)}}
	case n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			all = append(all, treeSettings(key+"."+pair[0].Value, pair[1], file)...)
		}
	default:
		for _, item := range n.Content {
			all = append(all, treeSettings(key, item, file)...)
		}
	}
	return all
}

func sortedKeys(fields map[string][]int) []string { return slices.Sorted(maps.Keys(fields)) }
