package cli

import (
	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/profiles"
)

func newSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "schema [cluster|profile|layer]",
		Short: "Print the JSON Schema of a project's files, for editors",
		Example: "  imgforge schema > cluster.schema.json\n  # then, at the top of cluster.yaml:\n" +
			"  # yaml-language-server: $schema=cluster.schema.json",
		ValidArgs: []string{"cluster", "profile", "layer"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(_ *cobra.Command, args []string) error {
			switch append(args, "cluster")[0] {
			case "profile":
				return a.printJSON(yamlfile.SchemaOf[profiles.ProfileFile]("imgforge profile"))
			case "layer":
				return a.printJSON(yamlfile.SchemaOf[layers.Definition]("imgforge layer"))
			default:
				return a.printJSON(yamlfile.SchemaOf[profiles.ClusterFile]("imgforge cluster.yaml"))
			}
		},
	}
}
