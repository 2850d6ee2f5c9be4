package cli

import (
	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/render"
)

// mostNotices bounds what is printed when, say, many roles are skipped.
const mostNotices = 20

// openProject loads the project. Close it when done.
func (a *app) openProject() (*render.Workspace, error) {
	return render.Open(a.dir, a.outDir(), a.now())
}

// withProject runs work on the loaded project, and prints its warnings and notices.
func (a *app) withProject(work func(*render.Workspace) error) error {
	w, err := a.openProject()
	if err != nil {
		return err
	}
	defer w.Close()
	if err := work(w); err != nil {
		return err
	}
	a.printFindings(w.Warnings)
	a.printNotices(w.Notices)
	return nil
}

func (a *app) printNotices(notices []string) {
	for i, notice := range notices {
		if i == mostNotices {
			a.notef("notice: and %d more", len(notices)-i)
			break
		}
		a.notef("notice: %s", diag.Printable(notice))
	}
}

func unusedProfiles(w *render.Workspace) []string {
	return lists.Map(w.Project.UnusedProfiles, func(file string) string {
		return "nothing uses " + file + ": no node has that role, or one that extends it"
	})
}

// completeFromProject lets a shell complete --role and --node, where cmd has them.
func (a *app) completeFromProject(cmd *cobra.Command) {
	complete := func(flag string, names func(*render.Workspace) []string) {
		// It fails only for a flag that the command lacks.
		_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			w, err := a.openProject()
			if err != nil {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			defer w.Close()
			return names(w), cobra.ShellCompDirectiveNoFileComp
		})
	}
	complete("role", func(w *render.Workspace) (names []string) {
		for _, role := range w.Project.Roles {
			if !role.Abstract {
				names = append(names, role.Name)
			}
		}
		return names
	})
	complete("node", func(w *render.Workspace) (names []string) {
		for _, n := range w.Project.Nodes {
			names = append(names, n.Name)
		}
		return names
	})
}

// addNodeFlags adds --role and --node, of which a command takes at most one. Each usage describes its flag in the help.
func addNodeFlags(cmd *cobra.Command, role, node *string, roleUsage, nodeUsage string) {
	cmd.Flags().StringVar(role, "role", "", roleUsage)
	cmd.Flags().StringVar(node, "node", "", nodeUsage)
	cmd.MarkFlagsMutuallyExclusive("role", "node")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return needNames(cmd, "role", "node") }
}
