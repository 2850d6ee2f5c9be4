package redact

import (
	"regexp"
	"strings"
)

var privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Za-z0-9 ]*(PRIVATE KEY|Static key).*?(-----END [A-Za-z0-9 ]*-----|\z)`)

func (r Redactor) hidePrivateKeys(text string) string {
	return privateKey.ReplaceAllStringFunc(text,
		func(key string) string { return r.placeholder("(a private key)", shapeTag, key) })
}

// shape is a kind of secret that is recognised by its form, such as a password hash or a login in a URL.
type shape struct {
	// keywords are in lower case. Only a line that has one of them can match, so most lines skip the pattern.
	keywords []string
	// pattern's first group is the secret. A match without that group is harmless.
	pattern *regexp.Regexp
}

func newShape(pattern string, keywords ...string) shape {
	return shape{keywords, regexp.MustCompile(pattern)}
}

const (
	secretFlag = `--[\w-]*(?:password|passphrase|token|secret|authkey|api-key)`
	argument   = `("[^"\n]*";?|'[^'\n]*';?|[^\s=:\\-]\S*)`
)

var shapes = []shape{
	// A URL's password with a slash in it, and any other URL's login.
	newShape(`://[^\s/:@"']+:([^\s@"']*[^\s\d@"'][^\s@"']*/[^\s@"':]*)@[\w.-]+(?::\d{1,5})?(?:[/\s"']|$)`, "@"),
	newShape(`://([^\s/"']*)@`, "@"),
	// Logins without a scheme: MySQL's and Oracle's data source names, and user:password@host, unless it is
	// an image's digest, a kubeconfig's context or a mail address.
	newShape(`[\w.-]+:([^\s"']+)@(?:tcp[46]?|unix)\(`, "@tcp", "@unix"),
	newShape(`:(?:thin|oci):\w+/([^\s"']+)@`, ":thin:", ":oci:"),
	newShape(`\b(?:system|mailto):[\w:.+-]+@|[\w.-]+:([^\s"'/]+)@(?:[^s\s"']|s[^h]|sh[^a]|sha[^25])`, "@"),

	newShape(`(\$(?:1|2[abxy]|5|6|7|y|gy|apr1|argon2\w*)\$[./\w$=,+-]{8,})`, "$"),
	newShape(`(grub\.pbkdf2\.\S+)`, "grub.pbkdf2"),
	newShape(`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`, "eyj"),
	newShape(`((?:AGE-SECRET-KEY-|\bgh[pousr]_|\bglpat-|\btskey-|\bxox[abp]-)[\w-]{10,})`,
		"age-secret", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-", "tskey-", "xox"),
	newShape(`(LS0tLS1CRUdJTi[\w+/=]+)`, "ls0tls1c"), // PEM in base64
	newShape(`\b(?:Bearer|Basic) ([\w.~+/=-]{12,})`, "bearer ", "basic "),

	// Commands, and formats that put a space after a name.
	newShape(`(?:^|\s)(?:-u|--user|--proxy-user)[ =]["']?[^\s:"']+:([^\s"']+)`, "-u"),
	newShape(`(?i)(?:^|\s)`+secretFlag+`[ \t]+`+argument, "--"),
	newShape(`(?i)`+secretFlag+`["']?,[ \t]*("[^"\n]*"|'[^'\n]*'|[^\s,\]-][^\s,\]]*)`, "--"),
	newShape(`(?i)(?:^[ \t]*(?:auth_pass|password|requirepass|masterauth|bindpw|rootpw)|\blogin \S+ password)[ \t]+`+argument,
		"pass", "masterauth", "bindpw", "rootpw"),
	newShape(`(?i)^[ \t]*[\w.-]*(?:passw(?:or)?d|passphrase|secret|psk)[ \t]+`+argument+`[ \t;\r]*$`,
		"passw", "passphrase", "secret ", "secret\t", "psk"),
}

// hideShapes hides the shapes in one line.
func (r Redactor) hideShapes(line string) string {
	lower := strings.ToLower(line)
	for _, s := range shapes {
		if !containsAny(lower, s.keywords) {
			continue
		}
		var out strings.Builder
		end := 0
		for _, at := range s.pattern.FindAllStringSubmatchIndex(line, -1) {
			if at[2] < 0 {
				continue
			}
			out.WriteString(line[end:at[2]] + r.hide(line[at[2]:at[3]]))
			end = at[3]
		}
		line = out.String() + line[end:]
	}
	return line
}
