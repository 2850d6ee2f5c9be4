package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgforge/imgforge/internal/gitignore"
)

// keepStdoutOutOfGit has git ignore the file that a shell has redirected standard output to, if that file is in the
// project or in a repository. Call it before printing a key. It works only on Linux, where /proc names the file.
func (a *app) keepStdoutOutOfGit(ctx context.Context) error {
	file, isFile := a.stdout.(*os.File)
	if !isFile {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	path, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	if err != nil {
		return nil
	}
	named, err := os.Stat(path)
	if err != nil || !os.SameFile(info, named) { // it was deleted
		return nil
	}
	project, _ := filepath.Abs(a.dir)
	project, _ = filepath.EvalSymlinks(project) // the project has been loaded from there
	if !strings.HasPrefix(path, project+"/") && !gitignore.InRepository(filepath.Dir(path)) {
		return nil
	}
	return gitignore.Files(ctx, filepath.Dir(path), filepath.Base(path))
}
