package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/prepare"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

func newStatusCommand(a *app) *cobra.Command {
	var server string
	cmd := &cobra.Command{
		Use:   "status [--server ADDR]",
		Short: "Show how far each machine has come in its network boot",
		Long: `Show each machine's stage (asked, booting, config fetched, installed, Ready) and when it
got there, whether or not the server runs. Ready is what the cluster's API says now:
it is asked once a node has had its config from ` + "`imgforge serve`" + `, unless --offline.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := a.netbootStatus(cmd.Context(), server)
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(report)
			}
			return a.printStatus(report)
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "ask the API at this `address`, however the nodes were booted")
	return cmd
}

func (a *app) netbootStatus(ctx context.Context, server string) (report status.Report, err error) {
	w, err := render.Open(a.dir, a.outDir(), a.now())
	if err != nil {
		return report, err
	}
	closeProject := sync.OnceFunc(w.Close)
	defer closeProject()
	var override *profiles.Endpoint
	if server != "" {
		endpoint, ok := profiles.ParseEndpoint(server, w.Cluster.Port)
		override = &endpoint
		if !ok {
			return report, usagef("--server %q is not a name or address, with an optional port", server)
		}
	}
	site := prepare.List(w.Project)
	state, err := journal.Read(a.dir)
	if err != nil {
		return report, err
	}
	var readiness status.Readiness
	if !a.offline && (override != nil || status.Started(site, state)) {
		api, err := prepare.API(ctx, w, override)
		closeProject()
		if err != nil {
			readiness.Error = err.Error()
		} else {
			readiness = api.Ask(ctx, state)
		}
	}
	return status.New(site, state, readiness, a.now()), nil
}

func (a *app) printStatus(report status.Report) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = diag.Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("NODE", "ROLE", "BOOT", "MAC", "ADDRESS", "STAGE", "SINCE", "NOTE")
	for _, m := range report.Nodes {
		row(m.Name, m.Role, m.Boot, m.MAC, m.Address, string(m.Stage), status.When(m.Since), m.Note)
	}
	if len(report.Unknown) > 0 {
		fmt.Fprint(table, "\nUnknown machines:\n")
		row("MAC", "UUID", "ADDRESS", "STAGE", "SINCE", "SERIAL")
	}
	for _, m := range report.Unknown {
		row(m.MAC, m.UUID, m.Address, string(m.Stage), status.When(m.Since), m.Serial)
	}
	fmt.Fprintf(table, "\n%s\n", report.WindowText())
	for _, alarm := range report.Alarms() {
		fmt.Fprintf(table, "ALARM: %s\n", diag.Printable(alarm))
	}
	if report.APIError != "" {
		defer a.notef("notice: no node is known to be Ready: %s", diag.Printable(report.APIError))
	}
	return table.Flush()
}
