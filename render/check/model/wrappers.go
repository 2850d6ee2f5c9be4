package model

import (
	"slices"
	"strings"
)

// wrapper is a program that runs its arguments.
type wrapper struct {
	withValue   string // the options that take the next word
	operands    int    // words between the options and the command
	runsNothing string // options with which it runs nothing, or runs it elsewhere
}

var wrappers = map[string]wrapper{
	"env":     {withValue: "-u --unset -C --chdir"},
	"sudo":    {withValue: "-u --user -g --group -C -D -h -p -R -T -U", runsNothing: "-l -v -k -K -e"},
	"run0":    {withValue: "-u --user -g --group -D --setenv"},
	"exec":    {withValue: "-a"},
	"command": {runsNothing: "-v -V"},
	"nohup":   {}, "setsid": {},
	"nice":    {withValue: "-n"},
	"ionice":  {withValue: "-c -n", runsNothing: "-p"},
	"stdbuf":  {withValue: "-i -o -e"},
	"timeout": {withValue: "-s --signal -k --kill-after", operands: 1},
	"flock":   {withValue: "-w --wait --timeout -E", operands: 1},
	"chrt":    {operands: 1, runsNothing: "-p"},
	"taskset": {operands: 1, runsNothing: "-p -pc -cp"},
	"xargs":   {withValue: "-I -n -P -d -L -s -a -E"},
	"runuser": {withValue: "-u --user -g -G"},
	"su":      {},

	"systemd-cat":     {withValue: "-t --identifier -p --priority"},
	"systemd-inhibit": {withValue: "--what --who --why --mode"},
	"systemd-run": {withValue: "-u --unit -p --property -E --setenv --uid --gid --description " +
		"--slice --on-active --on-calendar --on-boot", runsNothing: "-M -H --machine --host"},
}

// unwrap returns the call that a wrapper makes.
func unwrap(c Call) (Call, bool) {
	name := c.Name()
	w, ok := wrappers[name]
	if !ok {
		return c, false
	}
	args := c.Words[1:]
	i := slices.IndexFunc(args, func(w Word) bool { return w.Text == "-c" || w.Text == "--command" })
	if i >= 0 && i+1 < len(args) {
		if name == "su" || name == "runuser" && !slices.Contains(Texts(args[:i]), "-u") ||
			name == "flock" && i > 0 && len(args) == i+2 && !isShell(Call{Words: args[i-1:]}.Name()) {
			c.Words = []Word{{Text: "sh", Pos: args[i].Pos}, {Text: "-c"}, args[i+1]}
			return c, true
		}
	}
	if name == "su" || name == "runuser" && !slices.Contains(Texts(args), "-u") {
		return c, false
	}
	for operands := w.operands; len(args) > 0; args = args[1:] {
		variable, value, assigns := strings.Cut(args[0].Text, "=")
		switch text := args[0].Text; {
		case slices.Contains(strings.Fields(w.runsNothing), variable):
			return c, false
		case slices.Contains(strings.Fields(w.withValue), text) && len(args) > 1:
			args = args[1:]
		case strings.HasPrefix(text, "-"):
		case assigns && (name == "env" || name == "sudo"):
			if variable == "PATH" {
				c.Path = append(slices.Clip(c.Path), strings.Split(value, ":")...)
			}
		case operands > 0:
			operands--
		default:
			c.Words = args
			return c, !slices.Contains(shellBuiltins, text) || name != "command" && name != "exec"
		}
	}
	return c, false
}
