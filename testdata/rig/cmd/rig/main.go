// Rig builds the stand-in OS, or serves it on loopback until it is interrupted.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/testdata/rig"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case len(args) == 1 && args[0] == "build":
		return rig.Build(ctx, os.Stderr)
	case len(args) == 2 && args[0] == "serve":
		return serve(ctx, args[1])
	default:
		return errors.New("usage: rig build | rig serve PROJECT")
	}
}

// serve writes the OS's key into the project, and prints the rest of its settings.
func serve(ctx context.Context, project string) error {
	r, err := rig.Open()
	if err != nil {
		return err
	}
	return rig.WithT(func(t rpmtest.T) {
		lines, stop, err := r.ServeFor(t, project)
		defer stop()
		if err != nil {
			t.Fatalf("%v", err)
		}
		fmt.Print("version: 1\n", r.KubernetesYAML(), lines)
		fmt.Fprintln(os.Stderr, "rig: serving until interrupted")
		<-ctx.Done()
	})
}
