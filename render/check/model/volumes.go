package model

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// Volume is a path of the node that a container mounts.
type Volume struct {
	Source  string
	Options []string // as -v spells them
	Pos     diag.Pos
}

// Has reports whether the volume has one of some options.
func (v Volume) Has(options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { return slices.Contains(v.Options, option) })
}

// Volumes returns what a call of podman or docker mounts from the node.
func Volumes(c Call) (volumes []Volume) {
	if name := c.Name(); name != "podman" && name != "docker" {
		return nil
	}
	for _, w := range OptionValues(c.Words[1:], "-v", "--volume") {
		volumes = appendVolume(volumes, w)
	}
	for _, w := range OptionValues(c.Words[1:], "--mount") {
		volumes = appendMount(volumes, w)
	}
	return volumes
}

// Volumes returns what a Quadlet mounts from the node.
func (u *Unit) Volumes() (volumes []Volume) {
	for _, s := range u.Settings {
		switch w := u.ExpandSpecifiers(Word{Text: s.Value, Pos: s.Pos()}); {
		case !u.Quadlet:
			return nil
		case s.Key == "Volume":
			volumes = appendVolume(volumes, w)
		case s.Key == "Mount":
			volumes = appendMount(volumes, w)
		case s.Key == "PodmanArgs":
			words, _ := s.Words()
			volumes = append(volumes, Volumes(Call{Words: append([]Word{{Text: "podman"}}, words...)})...)
		}
	}
	return volumes
}

// appendVolume adds a volume in the form SOURCE:TARGET[:OPTIONS], if its source is a known path of the node.
func appendVolume(volumes []Volume, w Word) []Volume {
	parts := append(strings.Split(w.Text, ":"), "")
	if len(parts) < 3 || !path.IsAbs(parts[0]) || strings.ContainsAny(parts[0], "$%*") {
		return volumes
	}
	return append(volumes, Volume{parts[0], strings.Split(parts[2], ","), w.Pos})
}

// appendMount adds a volume in the form of --mount, such as type=bind,source=/a,target=/b.
func appendMount(volumes []Volume, w Word) []Volume {
	var source string
	var options []string
	for field := range strings.SplitSeq(w.Text, ",") {
		switch key, value, _ := strings.Cut(field, "="); {
		case key == "source" || key == "src":
			source = value
		case key == "relabel" || key == "z" || key == "Z":
			options = append(options, "z")
		case (key == "ro" || key == "readonly") && value != "false":
			options = append(options, "ro")
		}
	}
	w.Text = source + "::" + strings.Join(options, ",")
	return appendVolume(volumes, w)
}
