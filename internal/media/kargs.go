package media

import (
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lazy"
	"github.com/imgforge/imgforge/internal/project"
)

// kernelArguments is a change to a command line, as Ignition spells it.
type kernelArguments struct {
	Add    []string `json:"shouldExist,omitempty"`
	Remove []string `json:"shouldNotExist,omitempty"`
}

// argumentsFor returns the role's, the config's (if there is one) and the extra
// ones. Ignition would reboot a disk for any of its own that it missed, and fail a live boot.
func argumentsFor(role *project.Role, config *butane.Config, extra []string) kernelArguments {
	own := settings(config).KernelArguments
	return kernelArguments{slices.Concat(project.Strings(role.Pool.KernelArguments), own.Add, extra), own.Remove}
}

// apply returns the changed command line, with no argument twice.
func (k kernelArguments) apply(line string) string {
	line = " " + strings.TrimSpace(line) + " "
	for _, unwanted := range k.Remove {
		for strings.Contains(line, " "+unwanted+" ") {
			line = strings.Replace(line, " "+unwanted+" ", " ", 1)
		}
	}
	for _, wanted := range k.Add {
		if !strings.Contains(line, " "+wanted+" ") {
			line += wanted + " "
		}
	}
	return strings.TrimSpace(line)
}

// plainWord means itself in the scripts of GRUB, ISOLINUX and iPXE, which share no way of quoting.
var plainWord = lazy.MustCompile(`^[\w.,:=/+@%^!~*?\[\]-]+$`)

// checkPlain refuses an argument that a boot loader's script would change.
func checkPlain(arguments []string) error {
	for _, argument := range arguments {
		if !plainWord.MatchString(argument) {
			return diag.Errorf(diag.Pos{}, "bad-kernel-argument", "a boot loader would misread the kernel argument %q", argument).
				WithHint("write it without spaces, quotes, backslashes or any of $ ; & | < > # { } ( )").Err()
		}
	}
	return nil
}
