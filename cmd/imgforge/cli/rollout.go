package cli

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/reboot"
)

// rolloutFlags are the flags of a command that changes running nodes one after another.
type rolloutFlags struct {
	loginFlags
	client       apply.Client
	parallel     int
	drainTimeout time.Duration
	bootTimeout  time.Duration
	force        bool

	output *sync.Mutex // held while a line is printed, as several nodes may be changing
}

func (f *rolloutFlags) add(cmd *cobra.Command) {
	f.loginFlags.add(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&f.client.Timeout, "timeout", 5*time.Minute, "how long a node may take to be healthy again")
	flags.DurationVar(&f.client.Settle, "settle", 20*time.Second, "how long a changed node must stay healthy")
	flags.IntVar(&f.parallel, "parallel", 1, "change `N` nodes at a time, but masters one by one")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 10*time.Minute, "how long a node's pods may take to leave")
	flags.DurationVar(&f.bootTimeout, "boot-timeout", 20*time.Minute, "how long a rebooted node may take to let imgforge log in")
}

func (f *rolloutFlags) validate() error {
	switch {
	case f.client.Timeout <= 0 || f.client.Settle < 0:
		return usagef("--timeout must be above zero, and --settle not below")
	case f.drainTimeout <= 0 || f.bootTimeout <= 0 || f.parallel <= 0:
		return usagef("--drain-timeout, --boot-timeout and --parallel must be above zero")
	}
	return nil
}

// connect completes f.client, and returns what reboots nodes and reaches the API. Call done also after an error.
func (a *app) connect(
	ctx context.Context, f *rolloutFlags, masters []*cluster.Target, stdin io.Reader,
) (reboots *reboot.Client, done func(), err error) {
	login, closeKeys, err := a.login(&f.loginFlags, stdin)
	if err != nil {
		return nil, closeKeys, err
	}
	f.output, f.client.Login = new(sync.Mutex), login
	f.client.Progress = func(node, line string) {
		f.output.Lock()
		defer f.output.Unlock()
		a.notef("%s: %s", node, line)
	}
	f.client.Checkout, err = apply.CheckoutOf(ctx, a.dir)
	api, disconnect := login.API(masters)
	f.client.API = api
	reboots = &reboot.Client{Client: &f.client, API: api, Masters: masters,
		DrainTimeout: f.drainTimeout, BootTimeout: f.bootTimeout, Force: f.force}
	return reboots, func() { disconnect(); closeKeys() }, err
}
