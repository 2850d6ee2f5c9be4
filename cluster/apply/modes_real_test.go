//go:build real

package apply

import (
	"os/exec"
	"testing"
)

func TestRealSpecialBitsAreWrittenAndRolledBack(t *testing.T) {
	const steps = `
		work=$PWD me=$(id -u):$(id -g)
		mkdir -m 755 old new folder && echo x >new/1
		paths=("$PWD/folder" "$PWD/program") kinds=(directory file) modes=(03770 04755) owners=("$me" "$me")
		save_files && write_files && stat --format=%a folder program && restore_files && stat --format=%a folder`
	cmd := exec.Command("bash", "-c", script("files.sh")+steps)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "writing 2 files\n3770\n4755\n755\n" {
		t.Errorf("%v:\n%s", err, out)
	}
}
