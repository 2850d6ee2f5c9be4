//go:build real

package ignition_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/render/nodetest"
)

const unitsFragment = header + `storage:
  filesystems:
    - {device: /dev/vdb, path: /var/data, format: xfs, with_mount_unit: true, mount_options: ["x-site=${{ vars.option }}"]}
  files:
    - path: /etc/systemd/system/a.service.d/b.conf
      contents:
        inline: |
          [Service]
          Environment=FILE=${{ vars.text }}
systemd:
  units:
    - name: a.service
      contents: |
        [Unit]
        Description=<${{ vars.text }}>
        RequiresMountsFor=/var/x${{ vars.text }}x
        [Service]
        CPUQuota=${{ vars.share }}
        WorkingDirectory=/var/x${{ vars.text }}x
        ReadWritePaths=/var/x${{ vars.text }}x
        Environment=BARE=${{ vars.text }} "DOUBLE=${{ vars.text }}" 'SINGLE=${{ vars.text }}'
        ExecStart=:/usr/bin/echo --bare=${{ vars.text }} "${{ vars.text }}" \
          '${{ vars.text }}' ${{ vars.words }}
        ExecStop=/usr/bin/echo "${{ vars.text }}"
`

// loadedUnits returns the lines in which systemd describes the units that it has loaded from a config.
func loadedUnits(t *testing.T, set values.Set) (lines []string) {
	config, problems := load(t, nodetest.Project(t, map[string]string{"a.bu": unitsFragment}), set, "a.bu")
	if problems != nil {
		t.Fatal(problems)
	}
	files := map[string]string{}
	for name, f := range nodetest.Parse(t, config.AppendIgnition(nil)).Files {
		files[strings.TrimPrefix(name, "/etc/systemd/system/")] = f.Text
	}
	dir := nodetest.Project(t, files)
	cmd := exec.Command("systemd-analyze", "verify", "--man=no", "--generators=no",
		filepath.Join(dir, "a.service"), filepath.Join(dir, "var-data.mount"))
	cmd.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug")
	output, err := cmd.CombinedOutput()
	if complaints := regexp.MustCompile(regexp.QuoteMeta(dir)+`/\S+:\d+: .*`).
		FindAll(output, -1); err != nil || complaints != nil {
		t.Fatalf("systemd-analyze: %v: %s", err, complaints)
	}
	for line := range strings.Lines(string(output)) {
		lines = append(lines, strings.TrimSuffix(strings.TrimLeft(line, "\t"), "\n"))
	}
	return lines
}

func TestRealSystemdReadsValuesBack(t *testing.T) {
	for _, text := range []string{"p%40ss", "50%hot", "100%", "%%", `a "b" 'c'`,
		`a\nb\`, "$HOME ${HOME} $$", ";", "a ; b", "# a", " a  b ", "é`id`"} {
		t.Run(text, func(t *testing.T) {
			lines := loadedUnits(t,
				values.Set{"vars.text": text, "vars.share": "50%", "vars.words": "%h ; $A", "vars.option": "%h%4"})
			folder := path.Join("/var", "x"+text+"x")
			for _, want := range []string{
				"Description: <" + text + ">", "RequiresMountsFor: " + folder + " (origin-file)",
				"WorkingDirectory: " + folder, "ReadWritePaths: " + folder,
				"Environment: BARE=" + text, "Environment: DOUBLE=" + text,
				"Environment: SINGLE=" + text, "Environment: FILE=" + text,
				"CPUQuotaPerSecSec: 500ms", "Options: x-site=%h%4",
			} {
				if !slices.Contains(lines, want) {
					t.Errorf("systemd does not say %q", want)
				}
			}
			var commands []string
			for _, line := range lines {
				if command, ok := strings.CutPrefix(line, "Command Line: /usr/bin/echo "); ok {
					words, _ := shlex.Split(command)
					commands = append(commands, fmt.Sprintf("%q", words))
				}
			}
			// Without the prefix :, systemd turns $$ into $ only when it runs the command.
			for _, want := range [][]string{{"--bare=" + text, text, text, "%h", ";", "$A"},
				{strings.ReplaceAll(text, "$", "$$")}} {
				if !slices.Contains(commands, fmt.Sprintf("%q", want)) {
					t.Errorf("the commands have the arguments %s, want %q", commands, want)
				}
			}
		})
	}
}
