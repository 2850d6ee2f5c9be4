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

func TestRealNoFileIsWrittenThroughAUsersLink(t *testing.T) {
	const steps = `
		work=$PWD keys=$PWD/user/.ssh/authorized_keys.d
		mkdir -p old new user/.ssh elsewhere && echo key >new/0 && echo theirs >elsewhere/ignition
		paths=("$keys/ignition") kinds=(file) modes=(00600) owners=("$(id -u):$(id -g)")
		write_files && cat "$keys/ignition" && rm -r "$keys" && ln -s "$PWD/elsewhere" "$keys"
		for step in save_files write_files restore_files; do $step >/dev/null || echo "$step fails"; done
		cat elsewhere/ignition`
	cmd := exec.Command("bash", "-c", script("files.sh")+steps)
	cmd.Dir = t.TempDir()
	const want = "writing 1 files\nkey\nsave_files fails\nwrite_files fails\nrestore_files fails\ntheirs\n"
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("%v:\n%s", err, out)
	}
}
