package ignition

import (
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_6/types"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/values"
)

// This file keeps ${{ secrets.NAME }} to the parts of a config that other users of the node cannot read.

// The places where a secret may be, each as the end of a path of keys. No unit is among them, because `systemctl show` tells
// every user what a unit has.
var (
	secretTexts = []string{"storage.files.contents.inline", "storage.files.append.inline", "storage.luks.key_file.inline"}
	secretLines = []string{"passwd.users.password_hash", "passwd.groups.password_hash", "http_headers.value"}
)

func (x *expansion) isAt(places []string) bool {
	keys := strings.Join(x.keys, ".")
	return slices.ContainsFunc(places, func(place string) bool { return strings.HasSuffix(keys, place) })
}

// checkSecrets reports the secrets in a line that may not be where it is.
func (x *expansion) checkSecrets(line string, at diag.Pos, s syntax) (problems diag.List) {
	switch {
	case s == freeText && x.isAt(secretTexts):
		return nil
	case s != freeText || !x.isAt(secretLines):
		return values.RefuseSecrets(line, at)
	}
	for _, name := range values.Names(line) {
		if values.IsSecret(name) && strings.Contains(x.set[name], "\n") {
			problems.Add(diag.Errorf(at, "bad-value", "${{ %s }} has several lines, and only one fits here", name).
				WithHint("set the secret again"))
		}
	}
	return problems
}

func (t *textSources) holdSecret() bool {
	if t == nil {
		return false
	}
	for _, source := range t.of {
		if source.secret {
			return true
		}
	}
	return false
}

// HoldsSecret reports whether a fragment has put one of the user's secrets in the entry.
func (e *Entry) HoldsSecret() bool {
	return slices.ContainsFunc(e.Origins, func(o Origin) bool { return o.texts.holdSecret() })
}

// Closed returns the entry, with the mode 0600 if it writes a whole file that holds a secret and has no mode.
func (e *Entry) Closed() *Entry {
	if _, hasMode := e.Mode(); hasMode || e.Kind() != KindFile || !e.HoldsSecret() {
		return e
	}
	file := e.config.Storage.Files[0]
	if file.Contents.Source == nil { // it appends to a file of the OS, which others may need to read
		return e
	}
	if e.closed == nil {
		file.Mode = new(0o600)
		e.closed = &Entry{Name: e.Name, Origins: e.Origins, section: e.section}
		e.closed.config.Storage.Files = []types.File{file}
	}
	return e.closed
}

// openSecret reports a file that holds a secret, and that other users may read or change.
func (e *Entry) openSecret() diag.List {
	switch mode, hasMode := e.Mode(); {
	case e.Kind() != KindFile || hasMode && mode&0o007 == 0 || !e.HoldsSecret():
		return nil
	case !hasMode:
		return diag.List{diag.Errorf(e.Place("append").Pos, "secret-readable",
			"this appends a secret to %s, which every user may be able to read", e.Name).
			WithHint("give the secret a file of its own, or set `mode: 0600` if only root needs this one")}
	default:
		return diag.List{diag.Errorf(e.Place("mode").Pos, "secret-readable",
			"%s holds a secret, and its mode %04o is open to every user", e.Name, mode).
			WithHint("write `mode: 0600`; for a service that is not root, set `group` and `mode: 0640`")}
	}
}
