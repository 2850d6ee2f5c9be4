package values

import (
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// SecretPrefix starts the names of the user's own secrets, as in ${{ secrets.registry }}.
const SecretPrefix = "secrets."

// IsSecret reports whether a value's name is that of a secret.
func IsSecret(name string) bool { return strings.HasPrefix(name, SecretPrefix) }

// RefuseSecrets reports each secret that text names, for a place where others could read it.
func RefuseSecrets(text string, at diag.Pos) (problems diag.List) {
	for _, name := range Names(text) {
		if IsSecret(name) {
			problems.Add(diag.Errorf(at, "secret-readable", "${{ %s }} cannot be kept secret here", name).
				WithHint("put it in a file that a fragment writes; a unit can read that with EnvironmentFile= or LoadCredential="))
		}
	}
	return problems
}
