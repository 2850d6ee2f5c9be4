package ignition

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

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

// closeSecretFiles gives the mode 0600 to each file that holds a secret and has no mode.
func closeSecretFiles(root *yaml.Node, texts *textSources) {
	for _, item := range items(root, "storage", "files") {
		if item.Kind == yaml.MappingNode && !has(item, "mode") && texts.within(item).holdSecret() {
			mode := scalar(item, "0600")
			mode.Tag = "!!int"
			put(item, "mode", mode)
		}
	}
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

// openSecret reports a file that holds a secret, and that other users may read or change.
func (e *Entry) openSecret() diag.List {
	mode, _ := e.Mode()
	if e.Kind() != KindFile || mode&0o007 == 0 || !e.HoldsSecret() {
		return nil
	}
	return diag.List{diag.Errorf(e.Place("mode").Pos, "secret-readable",
		"%s holds a secret, and its mode %04o is open to every user", e.Name, mode).
		WithHint("leave the mode out, which gives 0600; for a service that is not root, set `group` and `mode: 0640`")}
}
