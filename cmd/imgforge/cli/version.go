package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// releaseVersion is set by the linker, for a release whose version is not git's.
var releaseVersion string

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	Butane   string `json:"butane"`
	Ignition string `json:"ignition"`
}

func currentVersion() versionInfo {
	v := versionInfo{Version: cmp.Or(releaseVersion, "devel"),
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return v
	}
	if version := build.Main.Version; releaseVersion == "" && version != "" && version != "(devel)" {
		v.Version = version
	}
	for _, module := range build.Deps {
		if module.Path == "github.com/coreos/ignition/v2" { // Butane is a part of it
			v.Butane, v.Ignition = module.Version, module.Version
		}
	}
	return v
}

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of imgforge, and of the Butane and Ignition inside it",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := currentVersion()
			return a.print(v, "imgforge %s (%s, %s)\nbutane %s\nignition %s\n", v.Version, v.Go, v.Platform, v.Butane, v.Ignition)
		},
	}
}
