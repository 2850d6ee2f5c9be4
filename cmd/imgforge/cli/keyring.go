package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
)

// withKeyring adds the global flag --age-identity, and returns a context that
// carries those keys to every command.
func withKeyring(ctx context.Context, root *cobra.Command) context.Context {
	keyring := &secrets.Keyring{Passphrase: func(file string) ([]byte, error) {
		return askHidden(ctx, "Passphrase for "+diag.Printable(file)+": ")
	}}
	root.PersistentFlags().StringArrayVar(&keyring.Files, "age-identity", nil,
		"an age or SSH private key `file` that opens encrypted secrets (repeatable; see secrets encrypt --help)")
	return secrets.WithKeyring(ctx, keyring)
}

// askHidden reads a line without showing it. It uses the terminal itself, as the streams may be redirected.
func askHidden(ctx context.Context, prompt string) ([]byte, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, errors.New("there is no terminal to ask on")
	}
	defer tty.Close()
	// In raw mode nothing is echoed, and Ctrl-C ends the reading with an error.
	fd := int(tty.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	defer term.Restore(fd, state)
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = term.NewTerminal(tty, "").ReadPassword(prompt)
		done <- err
	}()
	select {
	case err := <-done:
		return []byte(line), err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
