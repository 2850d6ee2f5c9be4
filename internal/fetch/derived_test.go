package fetch

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
)

func TestDerivedIsMadeOnceAndWhole(t *testing.T) {
	cache := &Cache{t.TempDir()}
	var made atomic.Int32
	get := func(recipe string, failure error) (string, error) {
		path, err := cache.Derived(t.Context(), recipe, func(path string) error {
			made.Add(1)
			return errors.Join(os.WriteFile(path, []byte(recipe), 0o644), failure)
		})
		if data, _ := os.ReadFile(path); err == nil && string(data) != recipe {
			t.Errorf("%s gives %q", recipe, data)
		}
		return path, err
	}
	if _, err := get("a", os.ErrClosed); !errors.Is(err, os.ErrClosed) {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for _, recipe := range []string{"a", "b", "a", "a"} {
		group.Go(func() { get(recipe, nil) })
	}
	group.Wait()
	path, err := get("a", nil)
	if err != nil || made.Load() != 3 {
		t.Fatalf("made %d times, want the failure and two: %v", made.Load(), err)
	}
	if err := errors.Join(os.Chmod(path, 0o644), os.WriteFile(path, []byte("damaged"), 0o644)); err != nil {
		t.Fatal(err)
	}
	if _, err := get("a", nil); err != nil || made.Load() != 4 {
		t.Errorf("a damaged file was not made again: %v", err)
	}
}
