package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster/rotate"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render"
)

type rotateFlags struct {
	rolloutFlags
	confirmFlags
	until string
}

func newCertsRotateCommand(a *app) *cobra.Command {
	var f rotateFlags
	subjects := lists.Map(secrets.Subjects, func(s secrets.Subject) string { return string(s) })
	cmd := &cobra.Command{
		Use:   "rotate " + strings.Join(subjects, "|") + " [--until PHASE] [--dry-run] [--yes]",
		Short: "Replace an authority or a key of the running cluster",
		Long: `Replace an authority, the key of service accounts' tokens, or the key of the Secrets in etcd,
while the cluster runs. The nodes first trust the new key, then switch to it, and then drop
the old one, which the command proves. Each phase is stored in secrets/ and reaches every
listed node before the next begins. If the command is interrupted, run it again.

Rotating ca or service-account restarts the pods that can use the API. Rotating ca also ends
every kubeconfig; --until issue pauses where both the old ones and new ones work.`,
		Example:   "  imgforge certs rotate ca --dry-run\n  imgforge certs rotate ca --until issue",
		ValidArgs: subjects,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(subjects, args[0]) {
				return usagef("name one of %s", strings.Join(subjects, ", "))
			}
			subject := secrets.Subject(args[0])
			pauses := lists.Map(subject.Phases(), func(p secrets.Phase) string { return string(p) })
			pauses = pauses[:len(pauses)-1]
			if cmd.Flags().Changed("until") && !slices.Contains(pauses, f.until) {
				return usagef("for %s, --until takes one of %s", subject, strings.Join(pauses, ", "))
			}
			if f.client.Timeout <= 0 || f.parallel <= 0 || f.client.Settle < 0 {
				return usagef("--timeout and --parallel must be above zero, and --settle not below")
			}
			return a.rotate(cmd, &f, subject)
		},
	}
	f.loginFlags.add(cmd)
	f.confirmFlags.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.until, "until", "", "pause after this `phase`: trust, switch, or for ca also issue")
	flags.BoolVar(&f.force, "force", false, "go on although pods or unlisted nodes may still depend on the old key")
	flags.DurationVar(&f.client.Timeout, "timeout", 5*time.Minute, "how long a node may take to be healthy, or a pod to go")
	flags.DurationVar(&f.client.Settle, "settle", 20*time.Second, "how long a changed node must stay healthy")
	flags.IntVar(&f.parallel, "parallel", 1, "change `N` workers or workloads at a time, but masters one by one")
	flags.BoolVar(&f.client.AllowOlder, "allow-older", false, "change a node even if a newer checkout was applied to it")
	return cmd
}

func (a *app) rotate(cmd *cobra.Command, f *rotateFlags, subject secrets.Subject) error {
	ctx := a.withProgress(cmd.Context())
	_, done, err := a.connect(ctx, &f.rolloutFlags, nil, cmd.InOrStdin())
	defer done()
	if err != nil {
		return err
	}
	f.client.AwaitBusy = true
	plan, err := rotate.NewPlan(ctx, rotate.Options{
		Subject: subject, Until: secrets.Phase(f.until), Force: f.force, DryRun: f.dryRun, Parallel: f.parallel,
		Client: &f.client, WithProject: a.withProjectWarningOnce(), SetAddresses: f.setAddresses,
		Say: func(line string) { f.client.Progress(string(subject), diag.Printable(line)) },
	})
	if err != nil {
		return err
	}
	verb := map[bool]string{false: "rotate", true: "go on rotating"}[plan.Resumed]
	a.printSteps(fmt.Sprintf("To %s %s on %s:", verb, subject, lists.Names(plan.Nodes)), plan.Steps())
	for _, note := range plan.Notes {
		a.notef("%s", diag.Printable(note))
	}
	return a.runPlan(cmd, f.confirmFlags, plan, func() error {
		err := plan.Run(ctx)
		a.printFindings(plan.Warnings)
		if plan.Finished || plan.Unfinished() != "" {
			a.notef("%s", adviseRotation(plan, err == nil))
		}
		return err
	})
}

// withProjectWarningOnce returns withProject for a command that loads the project many times.
func (a *app) withProjectWarningOnce() func(func(*render.Workspace) error) error {
	warned := false
	return func(work func(*render.Workspace) error) error {
		return a.withProject(func(w *render.Workspace) error {
			err := work(w)
			if warned {
				w.Warnings, w.Notices = nil, nil
			}
			warned = true
			return err
		})
	}
}

func adviseRotation(p *rotate.Plan, succeeded bool) string {
	isCA := p.Subject == secrets.Subject(secrets.CA)
	const keep = "  - Back up secrets/, and commit it if it is encrypted; commit pki/."
	again := "imgforge certs rotate " + string(p.Subject)
	switch phase := p.Unfinished(); {
	case !succeeded:
		return fmt.Sprintf("The rotation has stopped in the phase %s, which secrets/ holds. To go on: %s", phase, again)
	case phase != "":
		advice := []string{fmt.Sprintf("Paused after the phase %s. Next:", phase), keep}
		if isCA && phase != secrets.Trust {
			advice = append(advice, "  - Hand out new kubeconfigs, which also work after the rotation: imgforge kubeconfig")
		}
		return strings.Join(append(advice, "  - Go on: "+again), "\n")
	}
	advice := slices.Concat(p.Proofs, []string{fmt.Sprintf("Rotated %s. Next:", p.Subject), keep,
		"  - Configs and media have the old key: imgforge render, and build again those that `imgforge certs check` names.",
		"  - Take a snapshot: imgforge etcd snapshot FILE"})
	if isCA {
		advice = append(advice, "  - Yourself and every other user: imgforge kubeconfig")
	}
	return strings.Join(advice, "\n")
}
