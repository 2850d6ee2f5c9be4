package cli

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/profiles"
)

// loginFlags say how a command reaches nodes.
type loginFlags struct {
	addresses []string
	keys      cluster.Keys
	user      string
}

func (f *loginFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.addresses, "address", nil,
		"reach a node at `[NODE=]HOST[:PORT]` (repeatable; default: its address, or else its name)")
	flags.StringArrayVar(&f.keys.Files, "ssh-key", nil,
		"log in with this private key's `file` (repeatable; default: ssh-agent and ~/.ssh/id_*)")
	flags.StringVar(&f.user, "ssh-user", "core", "log in as this `user`, who may use sudo")
}

// login opens the user's SSH keys. Call done once they are no longer needed, also after an error.
func (a *app) login(f *loginFlags, stdin io.Reader) (login cluster.Login, done func(), err error) {
	f.keys.AgentSocket, f.keys.Passphrase = os.Getenv("SSH_AUTH_SOCK"), a.askKeyPassphrase(stdin)
	f.keys.Home, _ = os.UserHomeDir() // without one, there are no default keys
	signers, done, err := f.keys.Open()
	return cluster.Login{User: f.user, Signers: signers}, done, err
}

func (f *loginFlags) setAddresses(p *profiles.Project, targets []*cluster.Target) error {
	for _, address := range f.addresses {
		if err := setAddress(p, targets, address); err != nil {
			return err
		}
	}
	return nil
}

// setAddress ignores an address for a node that is not chosen, so that the same flags can be given to every command.
func setAddress(p *profiles.Project, targets []*cluster.Target, flag string) error {
	name, address, named := strings.Cut(flag, "=")
	switch {
	case !named && len(targets) != 1:
		return usagef("--address %s: %d nodes are chosen, so write NODE=%[1]s", flag, len(targets))
	case !named:
		name, address = targets[0].Name, flag
	case !slices.ContainsFunc(targets, func(t *cluster.Target) bool { return t.Name == name }) &&
		!slices.ContainsFunc(p.Nodes, func(n *profiles.Node) bool { return n.Name == name }):
		return usagef("--address %s: the project has no node %q", flag, name)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), "22"
	}
	if number, err := strconv.ParseUint(port, 10, 16); host == "" || err != nil || number == 0 {
		return usagef("--address %s: write HOST or HOST:PORT", flag)
	}
	if i := slices.IndexFunc(targets, func(t *cluster.Target) bool { return t.Name == name }); i >= 0 {
		targets[i].Address = net.JoinHostPort(host, port)
	}
	return nil
}

// terminalOf returns the descriptor of a stream that is a terminal.
func terminalOf(stream io.Reader) (int, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func (a *app) askKeyPassphrase(stdin io.Reader) func(string) ([]byte, error) {
	terminal, ok := terminalOf(stdin)
	if !ok {
		return nil
	}
	return func(file string) ([]byte, error) {
		fmt.Fprintf(a.stderr, "Passphrase for %s: ", file)
		defer a.notef("")
		return term.ReadPassword(terminal)
	}
}
