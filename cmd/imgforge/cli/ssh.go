package cli

import (
	"cmp"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
)

// exitStatus ends imgforge with the status of another program, which has said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func newSSHCommand(a *app) *cobra.Command {
	var f loginFlags
	var terminal bool
	cmd := &cobra.Command{
		Use:   "ssh NODE [COMMAND...]",
		Short: "Log in to a node, or run a command on it",
		Long: `Run this machine's ssh, which then accepts only the node's rendered host key, and reads no
ssh_config. As with ssh, the node's shell reads COMMAND, and gets the standard input. The exit
status is the command's, or 255 if ssh fails. Flags for imgforge go before COMMAND.`,
		Example: "  imgforge ssh m1\n  imgforge ssh w1 sudo journalctl -u kubelet -n 50\n  imgforge ssh -t m1 top",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Parsing has stopped at NODE. This second pass takes the flags between NODE and COMMAND.
			flags := cmd.Flags()
			if err := flags.Parse(args[1:]); err != nil {
				return usageError{err}
			}
			if flags.Changed("help") {
				return cmd.Help()
			}
			target, err := a.sshTarget(cmd, &f, args[0])
			if err != nil {
				return err
			}
			shell := cluster.Shell{User: f.user, KeyFiles: f.keys.Files, Command: flags.Args(), Terminal: terminal,
				Stdin: cmd.InOrStdin(), Stdout: a.stdout, Stderr: a.stderr}
			status, err := shell.Run(cmd.Context(), target)
			if err != nil || status == 0 {
				return err
			}
			return exitStatus(status)
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVarP(&terminal, "tty", "t", false, "give COMMAND a terminal")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// sshTarget also finds a node that cluster.yaml no longer lists, as long as the project has its host key.
// It prints none of the project's notices, which would mix with the command's own messages.
func (a *app) sshTarget(cmd *cobra.Command, f *loginFlags, name string) (*cluster.Target, error) {
	w, err := a.openProject()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	target, err := cluster.Lookup(cmd.Context(), w, name)
	if err != nil {
		return nil, err
	}
	if target.HostKey == "" {
		if _, err := listedNodes(w, nodeChoice{node: name}); err != nil {
			return nil, err
		}
		return nil, diag.Errorf(diag.Pos{}, "host-key", "the project has no host key for %s", name).
			WithHint("restore secrets/; a node that was never rendered cannot be running").Err()
	}
	target.Address = cmp.Or(target.Address, net.JoinHostPort(name, "22"))
	return target, f.setAddresses(w.Project, []*cluster.Target{target})
}
