package export

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

// folders lists the folders that a project has exported configs to, with the kind of each export.
const folders journal.Table[string] = "exports.json"

// DefaultDir returns the folder of an export that names none.
func DefaultDir(outDir, kind string) string { return filepath.Join(outDir, "export", kind) }

// remember notes an export in the project, so that Stale finds it wherever it is.
func remember(ctx context.Context, projectDir, dir, kind string) error {
	return folders.Update(ctx, projectDir, func(entries map[string]string) error {
		entries[dir] = kind
		return nil
	})
}

// Stale returns a notice for each export of the project that was made for other masters, or not finished.
func Stale(projectDir, outDir string, masters []string) (notices []string) {
	known, err := folders.Read(projectDir)
	if err != nil {
		known, notices = map[string]string{}, []string{fmt.Sprintf("cannot tell whether all exports are current: %v", err)}
	}
	for _, kind := range []string{"static", "matchbox"} {
		if dir, err := filepath.Abs(DefaultDir(outDir, kind)); err == nil {
			known[dir] = kind
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(known)) {
		m := readMarker(dir)
		switch notice := media.StaleNotice("the export "+dir, m.Masters, masters, "export again"); {
		case !slices.ContainsFunc(m.Files, func(name string) bool { return strings.HasSuffix(name, ".ign") }):
		case m.Unfinished:
			notices = append(notices, "the export "+dir+" is stale: it was not finished; export again")
		case notice != "":
			notices = append(notices, notice)
		}
	}
	return notices
}
