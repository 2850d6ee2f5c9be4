// Package gitignore keeps files that hold keys out of git, and hides no other file from it.
package gitignore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

const (
	fileName   = ".gitignore"
	heading    = "# imgforge: these hold private keys."
	everything = "*"
)

// Files has git ignore the named files or folders of dir, and the temporary files that
// atomicfile makes there. Call it before they are written, so that no kill leaves one exposed.
//
// It lists them in dir's .gitignore, which also serves a repository that is made later. In a
// repository it lists them in .git/info/exclude too, as a checkout may replace the .gitignore.
// No rule applies to a file that git tracks already, so that is an error.
func Files(ctx context.Context, dir string, names ...string) error {
	repo := findRepository(ctx, dir)
	if err := repo.refuseTracked(ctx, names); err != nil {
		return err
	}
	file := filepath.Join(dir, fileName)
	if isLink(file) {
		if repo == nil {
			return nil
		}
		return diag.Errorf(diag.Pos{File: file}, "key-in-git",
			"git does not follow this link, so it would not ignore the keys beside it").
			WithHint("replace the link with a copy, or write to another folder").Err()
	}
	whole, err := addPatterns(file, patterns("", names))
	switch {
	case repo == nil && errors.Is(err, fs.ErrPermission): // another user's, in a folder such as /tmp
		return nil
	case errors.Is(err, fs.ErrNotExist): // there is no such folder, which the caller's own write reports
		return nil
	case err != nil:
		return fmt.Errorf("keep keys out of git: %w", err)
	case repo != nil && repo.excludeFile != "" && !whole:
		// The .gitignore is enough for now, so a repository that cannot be written is no fault.
		_ = os.MkdirAll(filepath.Dir(repo.excludeFile), 0o777)
		_, _ = addPatterns(repo.excludeFile, patterns(repo.prefix, names))
	}
	return nil
}

// Folder has git ignore all of a folder that is imgforge's own, unless it has a .gitignore already.
func Folder(dir string) error {
	file := filepath.Join(dir, fileName)
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Write(file, []byte(everything+"\n"), 0o600)
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// A pattern cannot hold a line break, so a wildcard stands for one.
var escaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")

// patterns match the names in the folder prefix, and nowhere else.
func patterns(prefix string, names []string) []string {
	folder := "/" + escaper.Replace(prefix)
	all := []string{folder + atomicfile.TempPattern}
	for _, name := range names {
		all = append(all, folder+escaper.Replace(name))
	}
	return all
}

// addPatterns appends the patterns that are not in force yet, and reports whether the file ignores everything anyway.
// Appending, unlike a rename, keeps the owner and mode of the user's file, and what another process adds meanwhile.
func addPatterns(file string, wanted []string) (whole bool, err error) {
	old, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	inForce := map[string]bool{}
	for line := range strings.Lines(string(old)) {
		if strings.HasPrefix(line, "!") { // it may take back any line above it
			clear(inForce)
		}
		inForce[strings.TrimRight(line, "\r\n")] = true
	}
	missing := slices.DeleteFunc(wanted, func(pattern string) bool { return inForce[pattern] })
	if inForce[everything] || len(missing) == 0 {
		return inForce[everything], nil
	}
	if !inForce[heading] {
		missing = slices.Insert(missing, 0, heading)
	}
	text := strings.Join(missing, "\n") + "\n"
	if len(old) > 0 && old[len(old)-1] != '\n' {
		text = "\n" + text
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return false, err
	}
	if _, err = f.WriteString(text); err != nil {
		_ = f.Truncate(int64(len(old))) // half a pattern could match a file of the user's
	}
	return false, errors.Join(err, f.Sync(), f.Close())
}
