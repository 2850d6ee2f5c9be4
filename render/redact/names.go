package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// secretName matches the name of a setting that holds a secret, unless harmlessName does.
	secretName = regexp.MustCompile(
		`(?i:passw(or)?d|passphrase|secret|token|credential|[a-z][_.-]?key|psk|signature|authority-data|certificate-data|` +
			`(^|[_.-])(pass|pw|pwd|pin|auth|authorization|key|sig)$|(root|bind)pw$)|[a-z](Pass|Pw|Pwd|Pin)$`)
	harmlessName = regexp.MustCompile(
		`(?i)(files?|path|dir|name|ref|mode|type|flags|ttl|timeout|lifetime|seconds|mgmt|authentication|` +
			`topologyKey|gpgkey|keymap|keyboard|map-keys|labelKeys|(token|key)-id|sshKeys|authorized_?keys|` +
			`root_max(keys|bytes))$|^(-*enable|-*use-|key$)`)
	// Every name that secretName matches contains one of secretStems, which are much quicker to look for.
	secretStems = []string{"pass", "secret", "token", "credential", "key", "psk", "sig", "-data", "pw", "pin", "auth"}

	harmlessValue = regexp.MustCompile(`(?i)^["']?(true|false|yes|no|/(etc|var|run|usr)/[\w./-]*|\{\}?|\[\]?)?["']?,?\s*$`)
)

func isSecretName(name string) bool {
	return containsAny(strings.ToLower(name), secretStems) && secretName.MatchString(name) && !harmlessName.MatchString(name)
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
