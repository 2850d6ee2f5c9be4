package scriptlet

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

var (
	accountName    = regexp.MustCompile(`^[A-Za-z_][\w.-]{0,31}$`)
	accountNumber  = regexp.MustCompile(`^\d{1,10}$`)
	accountProvide = regexp.MustCompile(`^(user|group|groupmember)\(`)
	accountPath    = regexp.MustCompile(`^/[\w./+-]*$`)
)

// declareProvided declares the accounts that a package provides. RPM 4.19 and later store each
// sysusers.d line, in base64, as the version of a user(), group() or groupmember() capability.
func (sys *system) declareProvided(provides []rpm.Dep) error {
	for _, d := range provides {
		if d.Version == "" || !accountProvide.MatchString(d.Name) {
			continue
		}
		line, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(d.Version, "="))
		if err != nil || sys.declare(strings.TrimRight(string(line), "\x00\n")) != nil {
			return fmt.Errorf("has %s, which holds no line of sysusers.d", d)
		}
	}
	return nil
}

// declare adds a sysusers.d line to the effects. Only the first line for a user or a group counts.
func (sys *system) declare(line string) error {
	line = strings.TrimSpace(strings.ReplaceAll(line, "\t", " "))
	fields := strings.Fields(line)
	if len(fields) < 2 || strings.ContainsFunc(line, unicode.IsControl) {
		return errUnknown
	}
	kind, known := map[string]string{"u": "user", "u!": "user", "g": "group", "m": "", "r": ""}[fields[0]]
	if !known || fields[0] != "r" && !accountName.MatchString(fields[1]) {
		return errUnknown
	}
	if key := kind + "(" + fields[1] + ")"; kind == "" || !sys.declared[key] {
		sys.declared[key] = true
		add(&sys.effects.Sysusers, line)
	}
	if kind == "user" && (len(fields) < 3 || !strings.Contains(fields[2], ":")) {
		sys.declared["group("+fields[1]+")"] = true
	}
	return nil
}

// hasAccount reports whether a user or group of that name exists. A numeric ID is never found. It is
// safe to call every ID free, because systemd-sysusers picks another ID if the wanted one is taken.
func (sys *system) hasAccount(kind, name string) bool {
	key := kind + "(" + name + ")"
	_, inBase := map[string]map[string]int{"user": sys.image.base.Users, "group": sys.image.base.Groups}[kind][name]
	provides := func(p *rpm.Package) bool { return p != sys.own.Package && p.Satisfies(rpm.Dep{Name: key}) }
	return name == "root" || inBase || sys.declared[key] || slices.ContainsFunc(sys.image.packages, provides)
}

// accountCommand follows a command that looks up or adds users and groups.
func (sys *system) accountCommand(name string, args []string, input string) (result, error) {
	switch words := operands(args); {
	case name == "getent" && len(args) == 2 && (args[0] == "passwd" || args[0] == "group"):
		if sys.hasAccount(strings.Replace(args[0], "passwd", "user", 1), args[1]) {
			return result{}, nil
		}
		return printed(2, ""), nil
	case name == "id" && len(words) == 1:
		return result{status: statusOf(sys.hasAccount("user", words[0]))}, nil
	case name == "groupadd":
		return result{}, sys.groupadd(args)
	case name == "useradd":
		return result{}, sys.useradd(args)
	case name == "usermod":
		return result{}, sys.usermod(args)
	case name == "gpasswd" && len(args) == 3 && args[0] == "-a":
		return result{}, sys.join(args[1], args[2:])
	case name == "systemd-sysusers": // only its input matters, as the boot reads the package's own files
		for line := range strings.Lines(input) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && sys.declare(line) != nil {
				return result{}, errUnknown
			}
		}
		return result{}, nil
	}
	return result{}, errUnknown
}

// parseAccount parses the options of a command that takes one account's name.
func parseAccount(flags *pflag.FlagSet, args []string) (string, error) {
	flags.SetOutput(io.Discard)
	if flags.Parse(args) != nil || flags.NArg() != 1 || !accountName.MatchString(flags.Arg(0)) {
		return "", errUnknown
	}
	return flags.Arg(0), nil
}

func (sys *system) groupadd(args []string) error {
	var flags pflag.FlagSet
	flags.BoolP("system", "r", false, "")
	flags.BoolP("force", "f", false, "")
	gid := flags.StringP("gid", "g", "-", "")
	name, err := parseAccount(&flags, args)
	if err != nil || *gid != "-" && !accountNumber.MatchString(*gid) {
		return errUnknown
	}
	return sys.declare("g " + name + " " + *gid)
}

func (sys *system) useradd(args []string) error {
	var flags pflag.FlagSet
	for long, short := range map[string]string{"system": "r", "no-create-home": "M",
		"no-user-group": "N", "user-group": "U", "no-log-init": "l"} {
		flags.BoolP(long, short, false, "")
	}
	id, group := flags.StringP("uid", "u", "-", ""), flags.StringP("gid", "g", "", "")
	comment, groups := flags.StringP("comment", "c", "", ""), flags.StringSliceP("groups", "G", nil, "")
	home, shell := flags.StringP("home-dir", "d", "/", ""), flags.StringP("shell", "s", "/usr/sbin/nologin", "")
	flags.StringVar(home, "home", "/", "")
	name, err := parseAccount(&flags, args)
	validID := *id == "-" || accountNumber.MatchString(*id)
	validGroup := *group == "" || accountName.MatchString(*group) || accountNumber.MatchString(*group)
	validPaths := accountPath.MatchString(*home) && accountPath.MatchString(*shell)
	if err != nil || !validID || !validGroup || !validPaths || strings.Contains(*comment, ":") {
		return errUnknown
	}
	if cmp.Or(*group, name) != name {
		*id += ":" + *group
	}
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(*comment)
	return cmp.Or(sys.declare(fmt.Sprintf(`u %s %s "%s" %s %s`, name, *id, quoted, *home, *shell)), sys.join(name, *groups))
}

func (sys *system) usermod(args []string) error {
	var flags pflag.FlagSet
	appends, groups := flags.BoolP("append", "a", false, ""), flags.StringSliceP("groups", "G", nil, "")
	name, err := parseAccount(&flags, args)
	if err != nil || !*appends {
		return errUnknown
	}
	return sys.join(name, *groups)
}

func (sys *system) join(user string, groups []string) error {
	for _, group := range groups {
		if !accountName.MatchString(user) || !accountName.MatchString(group) || sys.declare("m "+user+" "+group) != nil {
			return errUnknown
		}
	}
	return nil
}
