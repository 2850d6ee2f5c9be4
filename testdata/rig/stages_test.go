//go:build rig

package rig

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestRigCachesStagesByRecipe(t *testing.T) {
	p := places{source: t.TempDir(), cache: t.TempDir()}
	var made []string
	var failure error
	fake := func(name string, needs ...string) stage {
		return stage{name: name, needs: needs, sources: []string{name}, make: func(places, string) error {
			made = append(made, name)
			return failure
		}}
	}
	stages := []stage{fake("a"), fake("b", "a"), fake("c")}
	for _, step := range []struct {
		why     string
		a       string // the recipe of a
		failure error
		want    []string
	}{
		{"cold", "1", nil, []string{"a", "b", "c"}},
		{"unchanged", "1", nil, nil},
		{"a failure", "2", errors.New("broken"), []string{"a"}},
		{"a failure is not cached", "2", nil, []string{"a", "b"}},
		{"the version before is kept", "1", nil, nil},
		{"a third version", "3", nil, []string{"a", "b"}},
		{"the least used was removed", "2", nil, []string{"a", "b"}},
	} {
		made, failure = nil, step.failure
		for name, recipe := range map[string]string{"a": step.a, "b": "", "c": ""} {
			if err := os.WriteFile(filepath.Join(p.source, name), []byte(recipe), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if err := p.nameStages(stages); err != nil {
			t.Fatal(err)
		}
		if err := p.build(t.Context(), stages, io.Discard); !errors.Is(err, step.failure) || !slices.Equal(made, step.want) {
			t.Errorf("%s: made %v (%v), want %v", step.why, made, err, step.want)
		}
	}
}
