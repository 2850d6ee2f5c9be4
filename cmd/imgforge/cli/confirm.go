package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/diag"
)

var errNotConfirmed = diag.Errorf(diag.Pos{}, "not-confirmed", "nothing was changed").WithHint("answer yes, or pass --yes").Err()

func (a *app) confirm(ctx context.Context, stdin io.Reader, question string) bool {
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdin).ReadString('\n') // no answer is no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		if _, echoed := terminalOf(stdin); !echoed {
			a.notef("")
		}
		return line == "y" || line == "yes"
	case <-ctx.Done():
		return false
	}
}

// confirmFlags are the flags of a command that shows its plan and asks before it changes a cluster.
type confirmFlags struct{ yes, dryRun bool }

func (f *confirmFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask before changing")
}

func (a *app) printSteps(heading string, steps []string) {
	a.notef("%s", diag.Printable(heading))
	for i, step := range steps {
		a.notef("  %d. %s", i+1, step)
	}
}

// runPlan calls run once the user has agreed, unless this is a dry run. With --json it then prints the plan.
func (a *app) runPlan(cmd *cobra.Command, f confirmFlags, plan any, run func() error) error {
	if !f.dryRun {
		if !f.yes && !a.confirm(cmd.Context(), cmd.InOrStdin(), "Go on?") {
			return errNotConfirmed
		}
		if err := run(); err != nil {
			return err
		}
	}
	if a.json {
		return a.printJSON(plan)
	}
	return nil
}
