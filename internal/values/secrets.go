package values

import (
	"regexp"

	"github.com/imgforge/imgforge/internal/diag"
)

// SecretPrefix starts the names of the user's own secrets, as in ${{ secrets.registry }}.
const SecretPrefix = "secrets."

var secretName = regexp.MustCompile(`^secrets\.\w[-\w.]{0,127}$`)

// IsSecret reports whether a value's name is one that a secret can have.
func IsSecret(name string) bool { return secretName.MatchString(name) }

// RefuseSecrets reports each secret that text names, for a place where others could read it.
func RefuseSecrets(text string, at diag.Pos) (problems diag.List) {
	for _, name := range Names(text) {
		if IsSecret(name) {
			problems.Add(diag.Errorf(at, "secret-readable", "${{ %s }} cannot be kept secret here", name).
				WithHint("put it in a fragment's file, which a unit can read with EnvironmentFile= or LoadCredential="))
		}
	}
	return problems
}
