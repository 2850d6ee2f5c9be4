package daemon

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"time"

	"github.com/imgforge/imgforge/boot/netboot/prepare"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
)

const (
	projectInterval = 500 * time.Millisecond
	clusterInterval = 10 * time.Second
	// retryInterval is for what no file of the project shows: a full disk, or a download that has arrived in the cache.
	retryInterval = time.Minute
)

// reloader is what is known of the last attempt to load the project.
type reloader struct {
	seen    prepare.Fingerprint
	tried   time.Time
	failed  bool
	outcome string // so that the same news is logged once
}

func (d *daemon) fingerprint() prepare.Fingerprint {
	return prepare.TakeFingerprint(d.Project.Dir, d.Project.OutDir)
}

func (d *daemon) load(ctx context.Context) (prepare.Result, error) {
	d.seen = d.fingerprint()
	result, err := prepare.Site(ctx, d.Project)
	if len(result.Notices) > 0 { // the secrets that changed are those that this render made
		d.seen.Secrets = d.fingerprint().Secrets
	}
	d.tried, d.failed = d.Server.Now(), err != nil
	return result, err
}

func (d *daemon) watchProject(ctx context.Context) {
	tick := time.NewTicker(projectInterval)
	defer tick.Stop()
	for last := d.seen; ; {
		select {
		case <-ctx.Done():
			return
		case <-d.Reload:
			d.outcome = ""
			d.reload(ctx)
		case <-tick.C:
			// A change must hold still for one tick, as a checkout or a build takes several steps.
			now := d.fingerprint()
			if now == last && (now != d.seen || d.stale()) {
				d.reload(ctx)
			}
			last = now
		}
	}
}

// stale reports whether the site needs making again though the project is as it was.
func (d *daemon) stale() bool {
	site, now := d.web.Site(), d.Server.Now()
	if !d.failed && prepare.AssetsChanged(site) {
		return true
	}
	expired := !site.Expires.IsZero() && now.After(site.Expires)
	return now.Sub(d.tried) > retryInterval && (d.failed || expired || len(site.Missing) > 0)
}

func (d *daemon) reload(ctx context.Context) {
	switch result, err := d.load(ctx); {
	case ctx.Err() != nil:
	case err == nil:
		d.web.Load(result.Site)
		d.announce(result, "reloaded the project")
	case err.Error() != d.outcome:
		d.outcome = err.Error()
		d.web.LoadFailed()
		const message = "cannot load the project, so its last good state is still served"
		if findings, ok := errors.AsType[diag.List](err); ok {
			d.logFindings(findings)
			d.Server.Log.Error(message)
		} else {
			d.Server.Log.Error(message, "error", err)
		}
	}
}

// announce logs a load, unless nothing that is served has changed.
func (d *daemon) announce(result prepare.Result, message string) {
	digest := fnv.New64a()
	for _, m := range result.Site.All() {
		fmt.Fprintln(digest, m.Name, m.MACs, m.UUID, m.Serial, m.Addresses, m.Boot, m.Missing)
		digest.Write(m.Ignition)
	}
	outcome := fmt.Sprint(digest.Sum64(), result.Warnings)
	if outcome == d.outcome {
		return
	}
	d.outcome = outcome
	d.logFindings(result.Warnings)
	for _, notice := range result.Notices[:min(len(result.Notices), 20)] {
		d.Server.Log.Info(notice)
	}
	d.Server.Log.Info(message, "nodes", len(result.Site.Machines), "missingAssets", len(result.Site.Missing))
}

func (d *daemon) logFindings(findings diag.List) {
	for _, f := range findings.Sorted() {
		level, attributes := slog.LevelWarn, []slog.Attr{slog.String("rule", f.Rule), slog.String("hint", f.Hint)}
		if f.Severity == diag.Error {
			level = slog.LevelError
		}
		if f.File != "" {
			attributes = append(attributes, slog.String("at", f.Pos.String()))
		}
		d.Server.Log.LogAttrs(context.Background(), level, f.Message, attributes...)
	}
}

// watchCluster keeps the page's knowledge of which nodes are Ready fresh.
func (d *daemon) watchCluster(ctx context.Context) {
	tick := time.NewTicker(clusterInterval)
	defer tick.Stop()
	var api *status.API
	for known := d.web.Site(); ; {
		site := d.web.Site()
		if state, err := d.Server.Journal.State(); err == nil && status.Started(site, state) {
			if api == nil || site != known {
				if fresh, failure := d.openAPI(ctx); failure == nil {
					api, known = fresh, site
				}
			}
			readiness := status.Readiness{Error: "cannot read the project's credentials"}
			if api != nil {
				readiness = api.Ask(ctx, state)
			}
			d.web.SetReadiness(readiness)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func (d *daemon) openAPI(ctx context.Context) (*status.API, error) {
	w, err := render.Open(d.Project.Dir, d.Project.OutDir, d.Server.Now())
	if err != nil {
		return nil, err
	}
	defer w.Close()
	return prepare.API(ctx, w, nil)
}
