package compose

import (
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/render/redact"
)

// UserSecrets returns what ${{ secrets.NAME }} stands for on the node that is being composed.
type UserSecrets func(name string) (value string, found bool)

const placeholderMark = "placeholder-for-the-secret-"

// Placeholders stands in for the secrets where the store is not opened. As a password hash, a placeholder locks the account.
func Placeholders(name string) (string, bool) { return "!" + placeholderMark + name, true }

// addTo returns a node's values together with the secrets that are among the names.
func (secrets UserSecrets) addTo(set values.Set, names []string) values.Set {
	found := values.Set{}
	for _, name := range names {
		if secret, isSecret := strings.CutPrefix(name, values.SecretPrefix); isSecret {
			if value, isSet := secrets(secret); isSet {
				found[name] = value
			}
		}
	}
	return set.With(found)
}

// addons returns the addons' manifests. Their secrets are the cluster's, so that every master has the same objects.
func (c *Composer) addons(secrets UserSecrets) (manifests []string, problems diag.List) {
	for i, addon := range c.project.Addons {
		set := secrets.addTo(nil, addon.Secrets)
		key := fmt.Sprintf("%d %q", i, set)
		if _, known := c.manifests[key]; !known {
			text, bad := addon.Manifest(set)
			problems.Add(bad...)
			if bad == nil {
				c.manifests[key] = text
			}
		}
		manifests = append(manifests, c.manifests[key])
	}
	return manifests, problems
}

// shownSecrets reports a file, composed with Placeholders, in which `diff` would show a secret. Most private files are
// hidden whole. In a few, such as NetworkManager's, only the settings that are known to be secret are hidden. `diff` cannot
// go by the secret's value instead, because it does not know the former one.
func shownSecrets(e *ignition.Entry) diag.List {
	if e.Kind() != ignition.KindFile || !e.HoldsSecret() || !strings.Contains(redact.Entry(e), placeholderMark) {
		return nil
	}
	if mode, _ := e.Mode(); mode&0o007 != 0 {
		return nil // merging reports that
	}
	return diag.List{diag.Errorf(e.Origins[0].Pos, "secret-readable", "`diff` would show a secret in %s", e.Name).
		WithHint("in this file, a secret can only be the value of a setting such as `password`, `psk` or `private-key`")}
}
