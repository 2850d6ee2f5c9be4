// Package redact hides the secrets in a node's files and settings. Hiding twice
// gives what hiding once does.
package redact

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/lazy"
)

// Hidden stands in for a secret.
const Hidden = "(hidden)"

const secretWords = `passw(or)?d|passphrase|secret|token|credential|[a-z][_.-]?key|psk|signature`

var (
	// secretName matches the name of a setting that holds a secret, unless harmlessName does.
	secretName   = lazy.MustCompile(`(?i)(` + secretWords + `)|authority-data|certificate-data|(^|[_.-])(pass|pw|pwd|pin|auth|authorization|key|sig)$`)
	harmlessName = lazy.MustCompile(`(?i)(files?|path|dir|name|ref|mode|type|flags|ttl|timeout|seconds|mgmt|authentication|topologyKey|gpgkey|keymap|keyboard|(token|key)-id)$|^(-*enable|-*use-|key$)`)

	assignment = lazy.MustCompile(`([\w.-]+)\\?["']?[ \t]*[:=][ \t]*`)
	privateKey = lazy.MustCompile(`(?s)-----BEGIN [A-Za-z0-9 ]*(PRIVATE KEY|Static key).*?(-----END [A-Za-z0-9 ]*-----|\z)`)
	// A file is hidden whole if its name says so, or if only its owner may read it and its format is not known.
	secretFile = lazy.MustCompile(`(?i)(\.key|\.keytab|\.p12|\.pfx|keyfile|shadow|/\.?(ht|pg)?pass(wd|word)?s?|[/._-](secret|token|password|passphrase|credential)s?(\.(txt|csv))?)$|^/etc/(luks|cryptsetup-keys\.d|credstore)`)
	knownFile  = lazy.MustCompile(`^/etc/(kubernetes/(manifests/(etcd|kube-apiserver|kube-controller-manager|kube-scheduler)\.yaml$|patches/|kubeadm\.yaml$|apiserver/audit-policy\.yaml$)|imgforge/(manifests/|proxy\.env$))|\.nmconnection$|/authorized_keys\.d/`)
)

// shapes are secrets that need no name. The first group, and the second if any, stay.
var shapes = []*lazy.Regexp{
	lazy.MustCompile(`(://[^\s/:@"']+:)[^\s@"']*[^\s\d@"'][^\s@"']*/[^\s@"':]*(@[\w.-]+(?::\d{1,5})?(?:[/\s"']|$))`), // a slash in the password
	lazy.MustCompile(`(://)[^\s/"']*(@)`),
	lazy.MustCompile(`()\$(?:1|2[abxy]|5|6|7|y|gy|apr1|argon2\w*)\$[./\w$=,+-]{8,}`),
	lazy.MustCompile(`()grub\.pbkdf2\.\S+`),
	lazy.MustCompile(`()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`),
	lazy.MustCompile(`()(?:AGE-SECRET-KEY-|\bgh[pousr]_|\bglpat-|\btskey-|\bxox[abp]-)[\w-]{10,}`),
	lazy.MustCompile(`()LS0tLS1CRUdJTi[\w+/=]+`), // PEM in base64
	lazy.MustCompile(`(\b(?:Bearer|Basic) )[\w.~+/=-]{12,}`),
	lazy.MustCompile(`(\s(?:-u|--user|--proxy-user)[ =]["']?[^\s:"']+:)[^\s"']+`),
	lazy.MustCompile(`(?im)((?:^[ \t]*(?:auth_pass|password|requirepass|bindpw)|\blogin \S+ password|\s--[\w-]*(?:password|passphrase|token|secret|authkey|api-key))[ \t]+)(?:"[^"\n]*"|'[^'\n]*'|[^\s=:\\-]\S*)`),
}

var (
	certificate = lazy.MustCompile(`(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----`)
	// varying is what differs between two stores, though it is no secret.
	varying = lazy.MustCompile(`(?m)((?:bootstrap-token-|token-id: |expiration: |^ssh-ed25519 ))\S+`)
)

// File returns a file's text without its secrets. Certificates are described in words.
func File(path string, mode int, text string) string { return file(path, mode, text, false) }

// Stable is File, and also leaves out all that two stores make differently.
func Stable(path string, mode int, text string) string {
	if !kube.FromStore(path) {
		return File(path, mode, text)
	}
	return varying.ReplaceAllString(file(path, mode, text, true), "${1}"+Hidden)
}

func file(path string, mode int, text string, stable bool) string {
	isPEM := strings.HasPrefix(text, "-----BEGIN CERTIFICATE") || strings.HasPrefix(text, "(certificate ")
	private := secretFile.MatchString(path) || mode&0o004 == 0 && !knownFile.MatchString(path) && !kube.FromStore(path) && !isPEM
	switch {
	case text == "":
		return ""
	case private, stable && strings.HasSuffix(path, "/sa.pub"):
		return Hidden + "\n"
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return fmt.Sprintf("(%d bytes that are not text, sha256 %.6x)\n", len(text), sha256.Sum256([]byte(text)))
	}
	return Text(certificate.ReplaceAllStringFunc(text, func(block string) string { return describe(block, stable) }))
}

// Text hides what looks like a secret in text of any format.
func Text(text string) string {
	text = hideInObjects(privateKey.ReplaceAllString(text, "(a private key)"))
	for _, shape := range shapes {
		text = shape.ReplaceAllString(text, "${1}"+Hidden+"${2}")
	}
	var out strings.Builder
	block := -1 // the indent of a name whose value follows on deeper lines
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if block >= 0 && (indent > block || strings.TrimSpace(line) == "") {
			continue
		}
		kept, value := hideValue(strings.TrimSuffix(line, "\n"))
		if block = -1; strings.HasPrefix(value, "|") || strings.HasPrefix(value, ">") || strings.HasSuffix(value, `\`) {
			block = indent
		}
		if out.WriteString(kept); strings.HasSuffix(line, "\n") {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

func isSecretName(name string) bool {
	return secretName.MatchString(name) && !harmlessName.MatchString(name)
}

var harmlessValue = lazy.MustCompile(`(?i)^["']?(true|false|yes|no|/(etc|var|run|usr)/[\w./-]*|\{\}?|\[\]?)?["']?,?\s*$`)

// hideValue cuts a line after the first name of a secret, as nothing tells where its value ends.
func hideValue(line string) (kept, value string) {
	for _, at := range assignment.FindAllStringSubmatchIndex(line, -1) {
		name, value := line[at[2]:at[3]], strings.TrimSpace(line[at[1]:])
		// In YAML a bare `key` names something, as in a taint. Elsewhere it is one.
		if bareKey := strings.EqualFold(name, "key") && strings.Contains(line[at[3]:at[1]], "="); (bareKey || isSecretName(name)) && !harmlessValue.MatchString(value) {
			return line[:at[1]] + Hidden, value
		}
	}
	return line, ""
}

func describe(block string, stable bool) string {
	decoded, _ := pem.Decode([]byte(block))
	if decoded == nil { // indented, or damaged
		return block
	}
	c, err := x509.ParseCertificate(decoded.Bytes)
	switch {
	case err != nil:
		return block
	case stable && c.IsCA:
		return "(certificate of an authority)"
	}
	lines := []string{"(certificate of " + c.Subject.String() + ")"}
	for _, name := range c.DNSNames {
		lines = append(lines, "(for "+name+")")
	}
	for _, address := range c.IPAddresses {
		lines = append(lines, "(for "+address.String()+")")
	}
	if !stable {
		lines = append(lines, fmt.Sprintf("(valid until %s, sha256 %.6x)", c.NotAfter.UTC().Format("2006-01-02 15:04 MST"), sha256.Sum256(c.Raw)))
	}
	return strings.Join(lines, "\n")
}
