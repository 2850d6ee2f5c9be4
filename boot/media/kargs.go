package media

import (
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/redact"
)

// kernelArguments is a change to a command line, as Ignition spells it.
type kernelArguments struct {
	Add    []string `json:"shouldExist,omitempty"`
	Remove []string `json:"shouldNotExist,omitempty"`
}

// argumentsFor returns the role's, the config's (if there is one) and the extra
// ones. Ignition would reboot a disk for any of its own that it missed, and fail a live boot.
func argumentsFor(role *profiles.Role, config *ignition.Config, extra []string) kernelArguments {
	own := settings(config).KernelArguments
	return own.between(role, extra)
}

func (k kernelArguments) between(role *profiles.Role, extra []string) kernelArguments {
	return kernelArguments{addArguments(addArguments(profiles.Strings(role.Pool.KernelArguments), k.Add), extra), k.Remove}
}

func addArguments(earlier, later []string) []string {
	return profiles.AddArguments(earlier, later, func(argument string) string { return argument })
}

// sharedArguments returns those that all the nodes' configs have, and the nodes that have more.
func sharedArguments(w *render.Workspace, nodes []*profiles.Node) (shared kernelArguments, others []string, err error) {
	var all []kernelArguments
	for i, n := range nodes {
		config, err := w.KernelArguments(n)
		if err != nil {
			return shared, nil, err
		}
		own := settings(config).KernelArguments
		all = append(all, own)
		if i == 0 {
			shared = kernelArguments{slices.Clone(own.Add), slices.Clone(own.Remove)}
		}
		shared.Add = slices.DeleteFunc(shared.Add, func(a string) bool { return !slices.Contains(own.Add, a) })
		shared.Remove = slices.DeleteFunc(shared.Remove, func(a string) bool { return !slices.Contains(own.Remove, a) })
	}
	for i, own := range all {
		if len(own.Add)+len(own.Remove) > len(shared.Add)+len(shared.Remove) {
			others = append(others, nodes[i].Output())
		}
	}
	return shared, others, nil
}

// apply returns the changed command line, which gets no argument that it has.
func (k kernelArguments) apply(line string) string {
	line = " " + strings.TrimSpace(line) + " "
	for _, unwanted := range k.Remove {
		for strings.Contains(line, " "+unwanted+" ") {
			line = strings.Replace(line, " "+unwanted+" ", " ", 1)
		}
	}
	times := map[string]int{}
	for _, wanted := range k.Add {
		// Spaces are doubled, so that neighbours share none.
		times[wanted]++
		if strings.Count(strings.ReplaceAll(line, " ", "  "), " "+strings.ReplaceAll(wanted, " ", "  ")+" ") < times[wanted] {
			line += wanted + " "
		}
	}
	return strings.TrimSpace(line)
}

// iscsiLogin matches dracut's netroot=iscsi:USER:PASSWORD@SERVER.
var iscsiLogin = regexp.MustCompile(`(=iscsi:).*@`)

func hideSecret(argument string) string {
	return redact.Text(iscsiLogin.ReplaceAllString(argument, "${1}"+redact.Hidden+"@"))
}

// HoldsSecret reports whether any of the kernel arguments looks like a password, a token or a key.
func HoldsSecret(arguments []string) bool {
	return slices.ContainsFunc(arguments, func(argument string) bool { return hideSecret(argument) != argument })
}

// plainWord means itself in the scripts of GRUB, ISOLINUX and iPXE, which share no way of quoting.
var plainWord = regexp.MustCompile(`^[\w.,:=/+@%^!~*?\[\]-]+$`)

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

// GRUB takes the rest of a boot entry's line as it is, but for variables.
var grubVariable = regexp.MustCompile(`(^|[^\\])\$`)

// checkForDisk refuses an argument that GRUB would change.
func checkForDisk(arguments []string) error {
	if i := slices.IndexFunc(arguments, grubVariable.MatchString); i >= 0 {
		return diag.Errorf(diag.Pos{}, "bad-kernel-argument",
			"GRUB would read a variable in the kernel argument %q", arguments[i]).WithHint(`write \$ for $`).Err()
	}
	return nil
}
