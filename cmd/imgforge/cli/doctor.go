package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/boot/doctor"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
)

func newDoctorCommand(a *app) *cobra.Command {
	var arch string
	cmd := &cobra.Command{
		Use:   "doctor [--arch ARCH]",
		Short: "Name the host tools that are missing, and how to get them",
		Long: `Try the programs and firmware that imgforge uses on this machine. Say what each is
needed for, how to install the missing ones, and whether KVM or HVF works.

Rendering, checking, locking and building OCI images need none of them. The exit
status is 3 if a tool for building or testing a disk is missing.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if arch == "" {
				arch = a.projectArch()
			} else if !distro.Arch(arch).IsKnown() {
				return usagef("unknown architecture %q: want x86_64 or aarch64", arch)
			}
			report, err := doctor.Examine(cmd.Context(), distro.Arch(arch))
			if err != nil {
				return err
			}
			if a.json {
				err = a.printJSON(report)
			} else {
				err = a.printDoctor(report)
			}
			if missing := report.Missing(); err == nil && missing != nil {
				return fmt.Errorf("this machine lacks %s", strings.Join(missing, ", "))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&arch, "arch", "", "the nodes' `architecture`, x86_64 or aarch64 (default: the project's)")
	return cmd
}

// projectArch does not let a faulty project keep the machine from being examined.
func (a *app) projectArch() string {
	const usual = string(distro.AMD64)
	w, err := a.openProject()
	if err != nil {
		a.notef("notice: the project does not load (see `imgforge check`), so this is for %s; choose with --arch", usual)
		return usual
	}
	defer w.Close()
	return w.Project.OS.Architecture().String()
}

func (a *app) printDoctor(report doctor.Report) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STATE\tTOOL\tNEEDED FOR\tDETAIL")
	for _, tool := range report.Tools {
		state, detail := "ok", tool.Detail
		if !tool.Found {
			state, detail = "missing", cmp.Or(detail, tool.Advice)
			if tool.Optional {
				state = "missing (optional)"
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", state, tool.Name, tool.NeededFor, cmp.Or(diag.Printable(detail), "-"))
	}
	if report.WhyEmulated != "" {
		fmt.Fprintf(table, "\nAccelerator: none, so guests are emulated and slow: %s.\n", report.WhyEmulated)
	} else if report.Accelerator != "" {
		fmt.Fprintf(table, "\nAccelerator: %s, which ran a trial guest.\n", report.Accelerator)
	}
	if report.OneThread {
		fmt.Fprintln(table, "Each guest's CPUs share one thread, as QEMU before 8.1 can crash a kernel otherwise.")
		fmt.Fprintln(table, "A master may then start too slowly. Debian 13 and Ubuntu 24.04 have a newer QEMU.")
	}
	if len(report.Install) > 0 {
		fmt.Fprintln(table, "\nTo get what is missing:")
	}
	for _, install := range report.Install {
		fmt.Fprintf(table, "  %s:\t%s\n", install.System, install.Command)
	}
	return table.Flush()
}
