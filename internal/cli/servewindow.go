package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/netboot"
	"github.com/imgforge/imgforge/internal/netboot/journal"
	"github.com/imgforge/imgforge/internal/netboot/prepare"
	"github.com/imgforge/imgforge/internal/netboot/status"
)

func newServeOpenCommand(a *app) *cobra.Command {
	return a.journalCommand(journal.Opened, &cobra.Command{
		Use:   "open [NODE...] [--for 1h]",
		Short: "Open the release window, for these nodes or for all",
		Long: `Open the window in which nodes are installed and their configs released. It works
whether or not the server runs. A network boot inside it ERASES the install disk of
any such node that this project's journal does not know to have had its config.`,
	})
}

func newServeCloseCommand(a *app) *cobra.Command {
	return a.journalCommand(journal.Closed, &cobra.Command{Use: "close [NODE...]", Short: "Close the release window, for these nodes or for all"})
}

func newServeReinstallCommand(a *app) *cobra.Command {
	return a.journalCommand(journal.Reinstall, &cobra.Command{
		Use:   "reinstall NODE... [--for 1h]",
		Short: "Have nodes erased and installed at their next network boot",
		Long: `Forget that these nodes were installed and had their configs, and open their release
windows. Their next network boot inside the window erases their install disks. It
works whether or not the server runs; ` + "`imgforge serve close`" + ` calls it off.`,
		Args: cobra.MinimumNArgs(1),
	})
}

type windowReport struct {
	Events []journal.Event `json:"events"`
}

// journalCommand completes a command that records one kind of event for the nodes that it names.
func (a *app) journalCommand(kind journal.Kind, cmd *cobra.Command) *cobra.Command {
	var length time.Duration
	if kind != journal.Closed {
		cmd.Flags().DurationVar(&length, "for", time.Hour, "keep the window open for this long")
	}
	cmd.RunE = func(_ *cobra.Command, nodes []string) error {
		e := journal.Event{Time: a.now(), Kind: kind}
		if kind != journal.Closed {
			if e.Until = e.Time.Add(length); length <= 0 {
				return usagef("--for needs a time such as 30m")
			}
		}
		if err := a.checkJournalNodes(kind, nodes); err != nil {
			return err
		}
		if len(nodes) == 0 {
			nodes = []string{""}
		}
		var report windowReport
		for _, e.Node = range nodes {
			report.Events = append(report.Events, e)
		}
		if err := journal.Append(a.dir, report.Events...); err != nil {
			return err
		}
		return a.printWindow(report)
	}
	return cmd
}

func (a *app) checkJournalNodes(kind journal.Kind, nodes []string) error {
	// A fault in the project must not keep a window open.
	if kind == journal.Closed && len(nodes) == 0 && journal.Exists(a.dir) {
		return nil
	}
	site, err := prepare.Machines(a.dir, a.outDir(), a.now())
	if err != nil {
		return err
	}
	var problems diag.List
	for _, name := range nodes {
		if !slices.ContainsFunc(site.Machines, func(m *netboot.Machine) bool { return m.Name == name }) {
			var known []string
			for _, m := range site.Machines {
				known = append(known, m.Name)
			}
			problems.Add(diag.Errorf(diag.Pos{}, "unknown-node", "unknown node %q", name).WithHint("%s", diag.Suggest(name, known)))
		}
	}
	return problems.Err()
}

func (a *app) printWindow(report windowReport) error {
	if a.json {
		return a.printJSON(report)
	}
	for _, e := range report.Events {
		line := "the release window is closed"
		switch e.Kind {
		case journal.Opened:
			line = "the release window is open until " + status.When(e.Until)
		case journal.Reinstall:
			line = "a network boot before " + status.When(e.Until) + " erases its install disk"
		}
		if _, err := fmt.Fprintf(a.stdout, "%s: %s\n", cmp.Or(e.Node, "all nodes"), line); err != nil {
			return err
		}
	}
	return nil
}
