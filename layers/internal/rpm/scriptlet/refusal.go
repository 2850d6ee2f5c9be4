package scriptlet

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Refusal says why a package's scriptlets cannot be reproduced.
type Refusal struct {
	Causes []string // one for each script: "its %post scriptlet runs `setup` (line 2)"
	Losses []string // what an image lacks if it is built without these scripts
}

func (r *Refusal) add(cause string, losses ...string) {
	r.Causes = append(r.Causes, cause)
	for _, loss := range losses {
		add(&r.Losses, loss)
	}
}

const lostAccounts = "the users and groups that it adds (declare them in a file in /usr/lib/sysusers.d)"

var (
	selinuxSteps = regexp.MustCompile(`\b(semodule|semanage|setsebool|selinuxenabled)\b|/etc/selinux/config`)
	policyModule = regexp.MustCompile(`\.(pp|cil)(\.bz2)?$`)
	comments     = regexp.MustCompile(`(?m)^\s*#.*`)
)

// lossByCommand says what an image loses if these commands are in the part of a script that was not followed.
var lossByCommand = []struct{ commands, loss string }{
	{"alternatives update-alternatives",
		"its alternatives, so commands may be missing (add them as `link`s in the layer's `files`)"},
	{"useradd groupadd usermod gpasswd adduser", lostAccounts},
	{"systemctl", "any change to which units are enabled (set that in Butane)"},
	{"dkms akmods weak-modules",
		"the kernel modules that it compiles or links (add modules that were built for the base's kernel)"},
	{"dracut kernel-install grubby grub2-mkconfig", "its changes to the initramfs or the boot loader"},
	{"openssl ssh-keygen uuidgen", "the keys or IDs that it generates (each node needs its own, from Butane or a unit)"},
	{"mkfontdir fc-cache update-desktop-database gtk-update-icon-cache install-info mandb texhash xmlcatalog",
		"an index of fonts, icons or documents, which a server seldom needs"},
	{"touch mkdir install cp mv ln rm chown chgrp chmod setcap sed", "its changes to files (make them in Butane or tmpfiles.d)"},
}

// losses describes what is in the part of a script that was not followed.
func losses(a *rpm.Archive, s script, err error) []string {
	at, ok := errors.AsType[*stop](err)
	if !ok {
		whole := fmt.Sprintf("all of its %s (`rpm -qp --scripts --triggers` shows it)", s.name)
		if s.name == "%pretrans" {
			whole += ", which in most packages only prepares an upgrade"
		}
		return []string{whole}
	}
	rest := comments.ReplaceAllString(s.body[at.offset:], "")
	var found []string
	if selinuxSteps.MatchString(rest) {
		found = append(found, selinuxLoss(a))
		// The macros that install a module also move files, but only those of the policy store.
		first, _, _ := strings.Cut(rest, "\n")
		if selinuxSteps.MatchString(first) && strings.HasSuffix(a.Package.Name, "-selinux") {
			return found
		}
	}
	words := map[string]bool{}
	for _, word := range strings.FieldsFunc(rest, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()`", r) }) {
		words[program(word)] = true
	}
	for _, kind := range lossByCommand {
		for command := range strings.FieldsSeq(kind.commands) {
			if words[command] {
				add(&found, kind.loss)
			}
		}
	}
	return append(found, fmt.Sprintf("whatever else its %s does from that step on", s.name))
}

func selinuxLoss(a *rpm.Archive) string {
	var modules []string
	for _, f := range a.Files {
		if !f.Ghost && distro.Under(f.Path, "/usr/share") && policyModule.MatchString(f.Path) {
			modules = append(modules, f.Path)
		}
	}
	if len(modules) == 0 {
		return "its SELinux settings, so the base's policy may deny its programs what they need"
	}
	return "the SELinux module " + strings.Join(modules, " and ") +
		", so only the base's policy applies, which may deny the programs or leave them unconfined"
}
