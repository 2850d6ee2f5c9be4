// Package daemon runs `imgforge serve`: the servers, over a project that may change.
package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/prepare"
	"github.com/imgforge/imgforge/boot/netboot/pxe"
	"github.com/imgforge/imgforge/boot/netboot/server"
)

// Options say what is served, and where.
type Options struct {
	// Project's URL may be empty, for that of the listener.
	Project prepare.Options
	// Server has all but its journal.
	Server server.Options
	Host   string
	Port   int // 0 for any that is free
	// PXE, if set, has its interface, address and loaders.
	PXE *pxe.Server
	// Window, if set, opens the release window for that long.
	Window time.Duration
	// Offline keeps the server from asking the cluster's API.
	Offline bool
	// Reload has the project loaded again at once.
	Reload <-chan os.Signal
	// Listening is called once all ports are open.
	Listening func(address net.Addr, url string) error
}

type daemon struct {
	Options
	web *server.Server
	reloader
}

// Run loads the project, and then serves it until ctx is done.
func Run(ctx context.Context, o Options) (err error) {
	d := &daemon{Options: o}
	var listener net.Listener
	listen := func() (err error) {
		if listener == nil {
			listener, err = new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(d.Host, strconv.Itoa(d.Port)))
		}
		return err
	}
	defer func() {
		if listener != nil {
			listener.Close()
		}
	}()
	if d.Port == 0 { // configs hold the port; nothing is accepted before they are ready
		if err := listen(); err != nil {
			return err
		}
		d.Port = listener.Addr().(*net.TCPAddr).Port
	}
	if err := d.open(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Server.Journal.Close()) }()
	if err := d.start(ctx); err != nil {
		return err
	}
	if err := listen(); err != nil {
		return err
	}
	return d.serve(ctx, listener)
}

// open settles the URL and opens the journal, once the folder is known to be a project.
func (d *daemon) open(ctx context.Context) (err error) {
	if d.Project.URL == "" {
		if d.Project.URL, err = ownURL(d.ownHost(), d.Port, d.Server.TLS != nil); err != nil {
			return err
		}
	}
	if _, err := prepare.Machines(d.Project.Dir, d.Project.OutDir, d.Server.Now()); err != nil {
		return err
	}
	if d.Server.Journal, err = journal.Open(d.Project.Dir); err != nil {
		return err
	}
	if d.Project.Token, err = journal.Tokens(ctx, d.Project.Dir); err != nil {
		d.Server.Journal.Close()
	}
	return err
}

func (d *daemon) ownHost() string {
	if ip := net.ParseIP(d.Host); d.PXE != nil && (d.Host == "" || ip != nil && ip.IsUnspecified()) {
		return d.PXE.Address.String()
	}
	return d.Host
}

func (d *daemon) start(ctx context.Context) error {
	result, err := d.load(ctx)
	if err != nil {
		return err
	}
	d.web = server.New(result.Site, d.Server)
	d.announce(result, "loaded the project")
	return nil
}

func (d *daemon) serve(ctx context.Context, listener net.Listener) error {
	if d.PXE != nil {
		d.PXE.URL, d.PXE.Log = d.Project.URL, d.Server.Log
		d.PXE.Answers, d.PXE.Transfers = d.web.Metrics.ProxyDHCP, d.web.Metrics.TFTP
		if err := d.PXE.Listen(ctx); err != nil {
			return err
		}
		defer d.PXE.Close()
	}
	if err := d.openWindow(); err != nil {
		return err
	}
	if err := d.Listening(listener.Addr(), d.Project.URL); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.web.Serve(ctx, listener) })
	group.Go(func() error { d.watchProject(ctx); return nil })
	if !d.Offline {
		group.Go(func() error { d.watchCluster(ctx); return nil })
	}
	if d.PXE != nil {
		group.Go(func() error { return d.PXE.Serve(ctx) })
	}
	return group.Wait()
}

// openWindow opens it if the user asked, and otherwise says if nodes wait for it.
func (d *daemon) openWindow() error {
	now, log := d.Server.Now(), d.Server.Log
	if d.Window > 0 {
		log.Info("opened the release window", "until", now.Add(d.Window))
		return d.Server.Journal.Append(journal.Event{Time: now, Kind: journal.Opened, Until: now.Add(d.Window)})
	}
	state, err := d.Server.Journal.State()
	if err != nil {
		return err
	}
	for _, m := range d.web.Site().Machines {
		if record := state.Of(m, now); m.Install && record.Installed.IsZero() && !record.Open(now) {
			log.Warn("the release window is closed, so nothing is installed: run `imgforge serve open`")
			break
		}
	}
	return nil
}
