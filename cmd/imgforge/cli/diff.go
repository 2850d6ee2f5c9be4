package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
)

func newDiffCommand(a *app) *cobra.Command {
	var o diff.Options
	var exitCode, summary bool
	cmd := &cobra.Command{
		Use:   "diff [--role R | --node N] [--against DIR] [--no-secrets] [--exit-code]",
		Short: "Show what has changed since the last render, and what needs a restart or reboot",
		Long: `Compare the project with its last render: files and units decoded, and packages and
images from the lock. Each change is printed once, under the nodes that have it, and
says what it takes on a running node: nothing, a restart, a reboot or a reinstall.
A step that Kubernetes or etcd forbids gets a warning. Nothing is written.

The project's keys are hidden, and so are your own secrets where their name or shape
gives them away. A hidden value that has changed is marked.`,
		Example: "  imgforge diff\n  imgforge diff --no-secrets --against ../main --exit-code",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := needNames(cmd, "against"); err != nil {
				return err
			}
			changed, err := a.diff(cmd.Context(), o, summary)
			if changed && exitCode && err == nil {
				return errReported
			}
			return err
		},
	}
	flags := cmd.Flags()
	addNodeFlags(cmd, &o.Role, &o.Node, "compare the nodes of this `role`", "compare the node of this `name`")
	flags.StringVar(&o.Against, "against", "", "compare with this `folder`: a render, or another copy of the project")
	flags.BoolVar(&o.NoSecrets, "no-secrets", false, "compare without the project's secrets")
	flags.BoolVar(&exitCode, "exit-code", false, "exit with 1 if anything differs")
	flags.BoolVar(&summary, "summary", false, "list the changes, but not the changed lines")
	return cmd
}

// diffReport is the result of diff.
type diffReport struct {
	Changed   bool        `json:"changed"`
	NoSecrets bool        `json:"noSecrets"`
	Compared  int         `json:"compared"`
	Nodes     []diff.Node `json:"nodes"` // those that differ
	// Untold are the masters that wait for apply to tell them of a change of masters.
	Untold   []render.Untold `json:"untold"`
	Notices  []string        `json:"notices"`
	Findings diag.List       `json:"findings"`
}

func (a *app) diff(ctx context.Context, o diff.Options, summary bool) (changed bool, err error) {
	var report diffReport
	err = a.withProject(func(w *render.Workspace) error {
		a.noteStale(w)
		nodes, compared, err := diff.Project(ctx, w, o)
		untold := []render.Untold{}
		if err == nil && o.Against == "" {
			untold, err = w.UntoldMasters(o.Role, o.Node)
		}
		report = diffReport{
			Changed: len(nodes)+len(untold) > 0, NoSecrets: o.NoSecrets,
			Compared: compared, Nodes: append([]diff.Node{}, nodes...), Untold: untold,
			Notices: append([]string{}, w.Notices...), Findings: w.Warnings.Sorted(),
		}
		return err
	})
	if err != nil {
		return false, err
	} else if a.json {
		return report.Changed, a.printJSON(report)
	}
	var out strings.Builder
	out.WriteString(diff.Describe(report.Nodes, !summary))
	for _, master := range report.Untold {
		fmt.Fprintf(&out, "%s: not yet told that the masters are %s; run `imgforge apply --node %[1]s`\n",
			master.Node, strings.Join(master.Masters, ", "))
	}
	if _, err := fmt.Fprint(a.stdout, out.String()); err != nil {
		return false, err
	}
	if !report.Changed {
		a.notef("No changes.")
	}
	if o.NoSecrets {
		a.notef("Compared with --no-secrets: renewed keys, certificates and tokens do not show.")
	}
	return report.Changed, nil
}
