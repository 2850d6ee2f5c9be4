package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster/certs"
	"github.com/imgforge/imgforge/internal/diag"
)

func newCertsCheckCommand(a *app) *cobra.Command {
	var choice certsChoice
	var f liveCertsFlags
	within, tokensWithin := lifetime(certs.UsualWindow), lifetime(7*lifetimeDay)
	cmd := &cobra.Command{
		Use:   "check [--within TIME] [--tokens-within TIME | --live]",
		Short: "Fail if anything has expired, or soon will",
		Long: `Exit with 1 if an authority, a certificate, a token, a rendered config or a built
medium expires within the given time, or is not valid yet. Otherwise print nothing,
as suits cron. What masters renew by themselves is left to --live.

A token lasts only 30 days by default. So it fails the check only in its last 7 days,
unless --tokens-within says otherwise.

With --live, check the certificates that the running nodes have instead. A node that cannot
be asked fails the check. This needs no key to secrets/: the nodes' host keys come from
the known_hosts that render writes, or from a copy of it. Without --within, a certificate
that its node renews fails the check only once that renewal is overdue.`,
		Example: "  imgforge certs check\n  imgforge certs check --within 60d --tokens-within 7d\n" +
			"  imgforge certs check --live --known-hosts known_hosts",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.live {
				return a.checkLiveCerts(cmd, &f, nodeChoice(choice), time.Duration(within))
			}
			if err := needLive(cmd, "known-hosts"); err != nil {
				return err
			}
			if !cmd.Flags().Changed("tokens-within") {
				tokensWithin = min(tokensWithin, within)
			}
			all, err := a.certsExpiries(cmd.Context(), choice)
			if err != nil {
				return err
			}
			due := certs.Due(all, a.now(), time.Duration(within), time.Duration(tokensWithin))
			if !a.json {
				return due.Grouped().Err()
			} else if len(due) == 0 {
				return a.printJSON(findingsReport{diag.List{}})
			}
			return due.ByFile().Err()
		},
	}
	cmd.Flags().Var(&within, "within", "fail for what expires within this time")
	cmd.Flags().Var(&tokensWithin, "tokens-within", "like --within, for bootstrap tokens and the configs that hold one")
	f.add(cmd)
	choice.addTo(cmd)
	return cmd
}
