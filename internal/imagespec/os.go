package imagespec

import (
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// OS is the `os` section of cluster.yaml.
type OS struct {
	Stream       yamlfile.Text `yaml:"stream" doc:"stable (default), testing, next, or a URL or path of stream metadata."`
	Release      yamlfile.Text `yaml:"release" doc:"A release of the stream to pin. Default: the newest at the time of locking."`
	Arch         yamlfile.Text `yaml:"arch" doc:"x86_64 (default) or aarch64."`
	Image        yamlfile.Text `yaml:"image" doc:"Another base image: a registry reference, or oci:PATH."`
	ExtensionURL yamlfile.Text `yaml:"extensionURL" doc:"The URL of the folder from which nodes fetch system extensions."`
}

// Architecture returns x86_64 or aarch64.
func (o OS) Architecture() string {
	switch arch := o.Arch.Or("x86_64"); arch {
	case "amd64":
		return "x86_64"
	case "arm64":
		return "aarch64"
	default:
		return arch
	}
}

// Validate reports what is wrong with the section, without reading anything.
func (o OS) Validate() (problems diag.List) {
	if arch := o.Architecture(); arch != "x86_64" && arch != "aarch64" {
		problems.Add(diag.Errorf(o.Arch.Pos, "bad-value", "unknown architecture %q", arch).WithHint("%s", diag.Suggest(arch, []string{"x86_64", "aarch64"})))
	}
	return problems
}
