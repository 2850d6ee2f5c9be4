package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/term"

	"github.com/imgforge/imgforge/internal/apply"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/workspace"
)

func (a *app) applyTargets(ctx context.Context, f applyFlags) (targets []*apply.Target, err error) {
	err = a.withProject(func(w *workspace.Workspace) error {
		nodes, err := w.Select(f.role, f.node)
		if err != nil {
			return err
		}
		if f.all {
			nodes = slices.DeleteFunc(nodes, func(n *project.Node) bool { return n.Name == "" })
		}
		if targets, err = w.Targets(ctx, nodes, f.dryRun); err != nil {
			return err
		}
		for _, address := range f.addresses {
			if err := setAddress(w.Project, targets, address); err != nil {
				return err
			}
		}
		return nil
	})
	return targets, err
}

// setAddress passes over a node that is not chosen, so that one list serves every command.
func setAddress(p *project.Project, targets []*apply.Target, flag string) error {
	name, address, named := strings.Cut(flag, "=")
	switch {
	case !named && len(targets) != 1:
		return usagef("--address %s: %d nodes are chosen, so write NODE=%[1]s", flag, len(targets))
	case !named:
		name, address = targets[0].Name, flag
	case !slices.ContainsFunc(p.Nodes, func(n *project.Node) bool { return n.Name == name }):
		return usagef("--address %s: the project has no node %q", flag, name)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), "22"
	}
	if number, err := strconv.ParseUint(port, 10, 16); host == "" || err != nil || number == 0 {
		return usagef("--address %s: write HOST or HOST:PORT", flag)
	}
	if i := slices.IndexFunc(targets, func(t *apply.Target) bool { return t.Name == name }); i >= 0 {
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
