package unittext

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// valueRules say what systemd does to the value of a setting.
type valueRules struct {
	specifiers bool // %h and the like are replaced
	escapes    bool // a backslash is special
	words      bool // it is split at white space, and quotes are removed
	variables  bool // $NAME is replaced when the command runs
	command    bool // the first word is a program, perhaps after prefixes such as - and :
}

var (
	commandKeys = strings.Fields(
		"ExecCondition ExecStartPre ExecStart ExecStartPost ExecReload ExecReloadPost ExecStop ExecStopPre ExecStopPost")
	wordKeys = strings.Fields(
		`Environment UnsetEnvironment DefaultEnvironment ManagerEnvironment LogExtraFields Documentation Symlinks
		RequiresMountsFor WantsMountsFor ReadWritePaths ReadOnlyPaths InaccessiblePaths ExecPaths NoExecPaths ExtensionDirectories
		ReadWriteDirectories ReadOnlyDirectories InaccessibleDirectories BindPaths BindReadOnlyPaths
		RuntimeDirectory StateDirectory CacheDirectory LogsDirectory ConfigurationDirectory`)

	// Podman's generator copies the settings of these sections into a command line.
	quadletSections = strings.Fields("Container Pod Kube Volume Network Image Build Artifact")
	quadletWordKeys = strings.Fields(
		"Environment EnvironmentFile Exec PodmanArgs GlobalArgs Label Annotation Secret Mount Mask Unmask BuildArg")
)

func rulesFor(section, key string) valueRules {
	switch {
	case slices.Contains(quadletSections, section):
		words := slices.Contains(quadletWordKeys, key)
		return valueRules{specifiers: true, variables: true, escapes: words, words: words}
	case slices.Contains(commandKeys, key):
		return valueRules{specifiers: true, escapes: true, words: true, variables: true, command: true}
	case slices.Contains(wordKeys, key):
		return valueRules{specifiers: true, escapes: true, words: true}
	case key == "StandardInputText":
		return valueRules{specifiers: true, escapes: true}
	case key == "SetCredential", key == "LogFilterPatterns":
		return valueRules{escapes: true}
	}
	return valueRules{specifiers: !strings.HasPrefix(key, "X-") && !strings.HasPrefix(section, "X-")}
}

// UnknownSpecifier reports whether a setting's value has a % that systemd takes for
// a specifier and does not know. It then ignores the setting, or refuses the unit.
func UnknownSpecifier(section, key, value string) bool {
	if !rulesFor(section, key).specifiers {
		return false
	}
	for i := 0; i+1 < len(value); i++ {
		if value[i] == '%' {
			i++
			if strings.IndexByte("0123456789eFkKOQxXzZ", value[i]) >= 0 {
				return true
			}
		}
	}
	return false
}

var (
	unitFolder  = regexp.MustCompile(`/systemd/((system|user)(\.control)?/|(system|user)\.conf(\.d/|$))|/containers/systemd/`)
	unitEndings = strings.Fields(`.conf .service .socket .target .timer .path .mount .automount .swap .slice
		.container .pod .kube .volume .network .image .build .artifact`)
)

// IsUnitPath reports whether a file is a unit, a drop-in, a Quadlet file or the service manager's own settings.
func IsUnitPath(name string) bool {
	return slices.Contains(unitEndings, path.Ext(name)) && unitFolder.MatchString(name)
}
