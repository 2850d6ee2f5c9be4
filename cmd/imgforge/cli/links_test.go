package cli_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("../../..")

	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	markdownLink = regexp.MustCompile(`\]\(([^):]+)\)`) // A target with a colon is a URL.
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	docsPath     = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

// repositoryFiles lists the files below dir, without git's own and the results of builds.
func repositoryFiles(t *testing.T, dir string) (names []string) {
	t.Helper()
	err := fs.WalkDir(repository, dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "_artifacts"}, name):
			return fs.SkipDir
		case entry.Type().IsRegular():
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func readRepositoryFile(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// checkTarget fails unless the file exists and, if an anchor is given, has a heading to which GitHub gives that anchor.
func checkTarget(t *testing.T, file, anchor string) error {
	if _, err := fs.Stat(repository, file); err != nil || anchor == "" {
		return err
	}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(readRepositoryFile(t, file), ""), -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading for #%s", file, anchor)
}

func TestLinksInTheDocs(t *testing.T) {
	pages := append(repositoryFiles(t, "docs"), "README.md", "CHANGELOG.md", "examples/README.md")
	linkedFromREADME := map[string]bool{}
	for _, page := range pages {
		for _, match := range markdownLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(readRepositoryFile(t, page), ""),
			-1) {
			relative, anchor, _ := strings.Cut(match[1], "#")
			file := page
			if relative != "" {
				file = path.Join(path.Dir(page), relative)
			}
			if err := checkTarget(t, file, anchor); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			}
			if page == "README.md" {
				linkedFromREADME[file] = true
			}
		}
	}
	for _, page := range repositoryFiles(t, "docs") {
		if !linkedFromREADME[page] {
			t.Errorf("the README's table of pages lacks %s", page)
		}
	}
}

// Messages, comments and the files that init writes send their readers to pages of the docs.
func TestPagesNamedInTheSource(t *testing.T) {
	found := 0
	for _, name := range repositoryFiles(t, ".") {
		for _, target := range docsPath.FindAllString(readRepositoryFile(t, name), -1) {
			found++
			file, anchor, _ := strings.Cut(target, "#")
			if err := checkTarget(t, file, anchor); err != nil {
				t.Errorf("%s names %s: %v", name, target, err)
			}
		}
	}
	if found == 0 {
		t.Error("found no mention of a page")
	}
}
