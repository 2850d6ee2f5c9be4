package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/apply"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/diff"
)

func init() { register(newApplyCommand) }

type applyFlags struct {
	role, node       string
	all, yes, dryRun bool
	addresses        []string
	keys             apply.Keys
	client           apply.Client
}

func newApplyCommand(a *app) *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply (--node N | --role R | --all) [--dry-run] [--yes]",
		Short: "Bring running nodes to the rendered state, over SSH",
		Long: `Compare running nodes with what the project renders, show the plan and any drift,
and carry it out a node at a time, masters first. A node that is not healthy afterwards
is put back, and the rest are left alone. A change of OS or Kubernetes version, or one
that takes a reinstall, is refused. A first boot never needs this.`,
		Example: "  imgforge apply --role master --dry-run\n  imgforge apply --node m1 --address 127.0.0.1:2222 --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := needNames(cmd, "role", "node"); err != nil {
				return err
			}
			if f.client.Timeout <= 0 || f.client.Settle < 0 {
				return usagef("--timeout must be above zero, and --settle not below")
			}
			if f.role+f.node == "" && !f.all {
				return usagef("choose the nodes with --node, --role or --all")
			}
			return a.apply(cmd.Context(), f, cmd.InOrStdin())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.role, "role", "", "change the nodes of this `role`")
	flags.StringVar(&f.node, "node", "", "change the node of this `name`")
	flags.BoolVar(&f.all, "all", false, "change every listed node")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan and any drift, and change nothing")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before changing")
	flags.StringArrayVar(&f.addresses, "address", nil, "reach a node at `[NODE=]HOST[:PORT]` (repeatable; default: its address, or else its name)")
	flags.StringArrayVar(&f.keys.Files, "ssh-key", nil, "log in with this private key's `file` (repeatable; default: ssh-agent and ~/.ssh/id_*)")
	flags.StringVar(&f.client.User, "ssh-user", "core", "log in as this `user`, who may use sudo")
	flags.DurationVar(&f.client.Timeout, "timeout", 5*time.Minute, "how long a node may take to be healthy again")
	flags.DurationVar(&f.client.Settle, "settle", 20*time.Second, "how long it must then stay so")
	flags.BoolVar(&f.client.NoWait, "no-wait", false, "check neither health nor etcd's quorum, as for a cluster whose certificates have all expired")
	flags.BoolVar(&f.client.Prune, "prune", false, "delete the API objects that the project no longer has")
	cmd.MarkFlagsMutuallyExclusive("role", "node", "all")
	return cmd
}

// applyReport is the result of apply.
type applyReport struct {
	Nodes    []appliedNode `json:"nodes"`
	Findings diag.List     `json:"findings"`
}

type appliedNode struct {
	*apply.Plan
	// Status is unchanged, planned, applied, refused, rolled-back, unhealthy or unknown.
	Status string `json:"status"`
}

var appliedStatus = map[apply.Outcome]string{apply.Kept: "applied", apply.Refused: "refused", apply.Undone: "rolled-back", apply.Unwell: "unhealthy", apply.Stuck: "unhealthy"}

func (a *app) apply(ctx context.Context, f applyFlags, stdin io.Reader) error {
	targets, err := a.applyTargets(ctx, f)
	if err != nil {
		return err
	}
	f.keys.AgentSocket, f.keys.Passphrase = os.Getenv("SSH_AUTH_SOCK"), a.askKeyPassphrase(stdin)
	f.keys.Home, _ = os.UserHomeDir() // without one, there are no default keys
	signers, done, err := f.keys.Open()
	defer done()
	if err != nil {
		return err
	}
	f.client.Signers, f.client.Progress = signers, func(node, line string) { a.notef("%s: %s", node, line) }
	nodes, err := planAll(ctx, &f.client, targets, !f.dryRun)
	if err != nil {
		return err
	}
	err = a.carryOut(ctx, f, nodes, stdin)
	if !a.json {
		return err
	}
	findings, isInput := errors.AsType[diag.List](err)
	if printing := a.printJSON(applyReport{nodes, findings.Sorted()}); !isInput {
		return errors.Join(err, printing)
	}
	a.printFindings(findings)
	return errReported
}

// planAll reads every node before any is changed.
func planAll(ctx context.Context, client *apply.Client, targets []*apply.Target, resume bool) ([]appliedNode, error) {
	nodes, failures := make([]appliedNode, len(targets)), make([]error, len(targets))
	var group errgroup.Group
	group.SetLimit(8)
	for i, t := range targets {
		group.Go(func() error {
			nodes[i].Plan, failures[i] = client.Plan(ctx, t, resume)
			return nil
		})
	}
	if err := joinFailures(append(failures, group.Wait())); err != nil {
		return nil, err
	}
	for i, n := range nodes {
		switch {
		case len(n.Refusals) > 0:
			nodes[i].Status = "refused"
		case n.Pending():
			nodes[i].Status = "planned"
		default:
			nodes[i].Status = "unchanged"
		}
	}
	return nodes, nil
}

// joinFailures blames the input only if it is at fault for every failure, and loses no message either way.
func joinFailures(failures []error) error {
	var findings diag.List
	for _, err := range failures {
		if list, isInput := errors.AsType[diag.List](err); isInput {
			findings.Add(list...)
		} else if err != nil {
			return errors.New(errors.Join(failures...).Error())
		}
	}
	return findings.Err()
}

func (a *app) carryOut(ctx context.Context, f applyFlags, nodes []appliedNode, stdin io.Reader) error {
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	var printer diff.Printer
	var refusals diag.List
	var pending []*appliedNode
	for i, n := range nodes {
		if _, err := io.WriteString(out, n.Describe(&printer)); err != nil {
			return err
		}
		if refusals.Add(n.Refusals...); n.Status == "planned" {
			pending = append(pending, &nodes[i])
		}
	}
	if refusals != nil || f.dryRun || pending == nil {
		return refusals.Err()
	}
	if !f.yes && !a.confirmApply(ctx, stdin, len(pending)) {
		return diag.Errorf(diag.Pos{}, "not-confirmed", "nothing was changed").WithHint("answer yes, or pass --yes").Err()
	}
	for i, n := range pending {
		outcome, err := f.client.Apply(ctx, n.Plan)
		if n.Status = cmp.Or(appliedStatus[outcome], "unknown"); err != nil {
			if left := len(pending) - i - 1; left > 0 {
				a.notef("Stopped; nodes not yet changed: %d.", left)
			}
			return err
		}
		fmt.Fprintf(out, "%s: applied%s\n", n.Node, map[diff.Cost]string{diff.Reboot: "; drain and reboot it for all changes to take effect"}[n.Cost])
	}
	return nil
}

func (a *app) confirmApply(ctx context.Context, stdin io.Reader, nodes int) bool {
	fmt.Fprintf(a.stderr, "Nodes to change: %d. Go on? [y/N] ", nodes)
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
