package fetch

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

type login struct{ name, password string }

func readNetrc(path string) (map[string]login, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return parseNetrc(string(data)), err
}

var (
	netrcToken  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
	netrcEscape = regexp.MustCompile(`\\(.)`)
)

// parseNetrc returns each machine's first entry. It ignores `default`, which would send a password to every mirror.
// The netrc modules for Go are not used, as they misread the quoted passwords that curl accepts.
func parseNetrc(text string) map[string]login {
	logins := map[string]login{}
	tokens, host := netrcTokens(text), ""
	for i := 0; i+1 < len(tokens); i++ {
		key, value, entry := tokens[i], tokens[i+1], logins[host]
		switch key {
		case "default":
			host = ""
			continue
		case "machine":
			if _, seen := logins[value]; seen {
				value = ""
			}
			host, entry = value, login{}
		case "login":
			entry.name = value
		case "password":
			entry.password = value
		}
		logins[host] = entry
		i++
	}
	delete(logins, "")
	return logins
}

// netrcTokens drops comment lines and macros, which last until a blank line.
func netrcTokens(text string) (tokens []string) {
	inMacro := false
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimSpace(line)
		inMacro = inMacro && line != "" || strings.HasPrefix(line, "macdef ")
		if inMacro || strings.HasPrefix(line, "#") {
			continue
		}
		for _, token := range netrcToken.FindAllString(line, -1) {
			if len(token) > 1 && token[0] == '"' && token[len(token)-1] == '"' {
				token = netrcEscape.ReplaceAllString(token[1:len(token)-1], "$1")
			}
			tokens = append(tokens, token)
		}
	}
	return tokens
}
