package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/profiles"
)

type initReport struct {
	Files []string `json:"files"`
}

func newInitCommand(a *app) *cobra.Command {
	var masters, workers int
	var dhcp bool
	cmd := &cobra.Command{
		Use:     "init [--masters N] [--workers N] [--dhcp]",
		Short:   "Start a project with a commented cluster.yaml",
		Example: "  imgforge init\n  imgforge init --dhcp\n  imgforge -C lab init --masters 3 --workers 2",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if masters < 1 || masters > profiles.MaxMasters || workers < 0 || workers > profiles.MaxWorkers {
				return usagef("init writes 1 to %d masters and 0 to %d workers; list any more in cluster.yaml",
					profiles.MaxMasters, profiles.MaxWorkers)
			}
			if dhcp && masters+workers > 1 {
				return usagef("--dhcp is for a lone master: other nodes need a fixed address at which to reach it")
			}
			written, err := profiles.Scaffold(cmd.Context(), a.dir,
				profiles.ScaffoldOptions{Masters: masters, Workers: workers, DHCP: dhcp})
			if err != nil {
				return err
			}
			if masters%2 == 0 {
				a.notef("warning: an even number of masters (%d) survives no more failures than %d would", masters, masters-1)
			}
			if a.json {
				return a.printJSON(initReport{written})
			}
			for _, file := range written {
				fmt.Fprintln(a.stdout, "wrote", file)
			}
			a.notef("\nNext: put your SSH key and your network in cluster.yaml, and run `imgforge render`.")
			return nil
		},
	}
	cmd.Flags().IntVar(&masters, "masters", 1, "how many masters to list")
	cmd.Flags().IntVar(&workers, "workers", 0, "how many workers to list")
	cmd.Flags().BoolVar(&dhcp, "dhcp", false, "list one master on DHCP, which needs no addresses but cannot gain nodes")
	return cmd
}
