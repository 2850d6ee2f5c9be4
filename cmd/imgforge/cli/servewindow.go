package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/prepare"
	"github.com/imgforge/imgforge/boot/netboot/status"
)

func newServeOpenCommand(a *app) *cobra.Command {
	return a.journalCommand(journal.Opened, &cobra.Command{
		Use:   "open [NODE...] [--for 1h]",
		Short: "Let these nodes, or all, fetch their configs and install for a while",
		Long: `Open the release window: the time in which nodes get their configs. This works
whether or not the server runs. A network boot inside it ERASES the install disk of
any such node, unless that disk holds an installation.`,
	})
}

func newServeCloseCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "close [NODE...]", Short: "Close the release window, for these nodes or for all"}
	return a.journalCommand(journal.Closed, cmd)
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
			e.Until = e.Time.Add(length)
			if length <= 0 {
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
	w, err := a.openProject()
	if err != nil {
		return err
	}
	defer w.Close()
	_, err = prepare.List(w.Project).Named(nodes)
	return err
}

func (a *app) printWindow(report windowReport) error {
	var text string
	for _, e := range report.Events {
		line := "the release window is closed"
		switch e.Kind {
		case journal.Opened:
			line = "the release window is open until " + status.When(e.Until)
		case journal.Reinstall:
			line = "a network boot before " + status.When(e.Until) + " erases its install disk"
			if e.Reason == netboot.ReasonUnlessInstalled {
				line = "a network boot before " + status.When(e.Until) + " gets its config again, and erases no installation"
			}
		}
		text += cmp.Or(e.Node, "all nodes") + ": " + line + "\n"
	}
	return a.print(report, "%s", text)
}
