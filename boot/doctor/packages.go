package doctor

import (
	"slices"
	"strings"
)

// Packages names a tool's package on each system that has one.
type Packages struct {
	Debian string `json:"debian,omitempty"`
	Fedora string `json:"fedora,omitempty"`
	Arch   string `json:"arch,omitempty"`
	MacOS  string `json:"macos,omitempty"`
}

// Install is a command that gets tools on one system.
type Install struct {
	System  string `json:"system"`
	Command string `json:"command"`
}

var systems = []struct {
	Install
	pick func(Packages) string
}{
	{Install{"Debian, Ubuntu", "sudo apt install"}, func(p Packages) string { return p.Debian }},
	{Install{"Fedora", "sudo dnf install"}, func(p Packages) string { return p.Fedora }},
	{Install{"Arch", "sudo pacman -S"}, func(p Packages) string { return p.Arch }},
	{Install{"macOS", "brew install"}, func(p Packages) string { return p.MacOS }},
}

func installCommands(tools []Tool) []Install {
	commands := []Install{}
	for _, system := range systems {
		var names []string
		for _, tool := range tools {
			if name := system.pick(tool.Packages); !tool.Found && name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if names != nil {
			commands = append(commands, Install{system.System, system.Command + " " + strings.Join(names, " ")})
		}
	}
	return commands
}
