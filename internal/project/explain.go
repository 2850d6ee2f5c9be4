package project

import (
	"net/url"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/yamlfile"
)

// Settings lists every setting that a file gives n, with its place. Values that
// may be secret are hidden.
func (p *Project) Settings(n *Node) []yamlfile.Setting {
	own := n.file
	own.Settings = Settings{} // merged into the profile
	all := slices.Concat(
		yamlfile.Settings("", own), yamlfile.Settings("", n.Profile),
		yamlfile.Settings("kubernetes", p.Kubernetes.File), yamlfile.Settings("os", p.OS))
	for _, anchor := range n.TrustedCAs {
		all = append(all, yamlfile.Setting{Key: "trustedCAs", Value: anchor.Name, Pos: anchor.Pos})
	}
	for i, s := range all {
		if u, err := url.Parse(s.Value); err == nil && u.User != nil {
			u.User = url.User("hidden")
			all[i].Value = u.String()
		}
		if strings.HasPrefix(s.Key, "vars.") || strings.Contains(s.Key, ".extraArgs.") && strings.Contains(s.Key, "secret") {
			all[i].Value = "(hidden)"
		}
	}
	return all
}
