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
	case len(args) == 1 && args[0] == "build-previous":
		return rig.BuildPrevious(ctx, os.Stderr)
	case len(args) == 2 && args[0] == "serve":
		return serve(ctx, args[1], false)
	case len(args) == 2 && args[0] == "serve-upgrades":
		return serve(ctx, args[1], true)
	default:
		return errors.New("usage: rig build | rig build-previous | rig serve PROJECT | rig serve-upgrades PROJECT")
	}
}

// serve writes the OS's key into the project, and prints the rest of its settings.
// With upgrades it also serves the previous Kubernetes and the next release of the OS.
func serve(ctx context.Context, project string, upgrades bool) error {
	r, err := rig.Open()
	if err != nil {
		return err
	}
	return rig.WithT(func(t rpmtest.T) {
		lines, stop, err := r.ServeFor(t, project)
		defer stop()
		if err == nil && upgrades {
			err = errors.Join(r.ServePrevious(), r.ServeNextRelease())
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
		fmt.Print("version: 1\n", r.KubernetesYAML(), lines)
		fmt.Fprintln(os.Stderr, "rig: serving until interrupted")
		<-ctx.Done()
	})
}
