package export

import (
	"context"
	"slices"
	"time"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/reinstall"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render"
)

// Request asks for an export that holds the nodes' configs.
type Request struct {
	Kind string // static or matchbox
	Dir  string
	// Reinstall lets the installers of the nodes in Erase erase an installation.
	Reinstall media.Reinstall
	Erase     []string
	// Notef prints a line for the user.
	Notef func(format string, args ...any)
}

// Write exports a site that was prepared from the project in projectDir, and returns the files and the warnings.
func (r Request) Write(ctx context.Context, projectDir string, site *netboot.Site, now time.Time) (Tree, diag.List, error) {
	state, err := journal.Read(projectDir)
	if err != nil {
		return nil, nil, err
	}
	erased, err := r.addReinstalls(ctx, reinstall.Requests{Dir: projectDir, Site: site, Now: now}, state)
	if err != nil {
		return nil, nil, err
	}
	installed := func(m *netboot.Machine) bool {
		return m.Install && !erased[m.Name] && state.Of(m, now).MayBeInstalled()
	}
	var tree Tree
	if r.Kind == "static" {
		tree, err = Static(site, installed, r.Dir)
	} else {
		tree, err = Matchbox(site, installed)
		r.Notef("notice: point iPXE at %s/%s: Matchbox's own boot.ipxe can mistake one machine for another",
			site.URL, MatchboxEntry)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := remember(ctx, projectDir, r.Dir, r.Kind); err != nil {
		r.Notef("notice: render and diff will not say when this export is stale: %s", diag.Printable(err.Error()))
	}
	return tree, Warnings(site, installed, r.Dir), tree.Write(ctx, r.Dir, OriginOf(projectDir, site.Masters, site.Owner))
}

// addReinstalls adds to the site's installers the reinstalls that r or `serve reinstall` asked for, and returns their nodes.
func (r Request) addReinstalls(ctx context.Context, requests reinstall.Requests, state *journal.State) (map[string]bool, error) {
	erased := map[string]bool{}
	for _, m := range requests.Site.Machines {
		var err error
		request := r.Reinstall
		if !slices.Contains(r.Erase, m.Name) {
			request, err = requests.Pending(ctx, m, state)
		}
		if err == nil && request.ID != "" && m.Ignition != nil {
			m.Ignition, err = request.AddTo(m.Ignition)
			erased[m.Name] = true
			r.Notef("notice: %s: a boot from this export before %s ERASES its installation, once",
				m.Name, status.When(request.Until))
		}
		if err != nil {
			return nil, err
		}
	}
	return erased, nil
}

// OriginOf returns the origin of an export from the project in dir. masters and owner are empty if it has no configs.
func OriginOf(dir string, masters []string, owner string) Origin {
	origin := Origin{Masters: masters, Owner: owner}
	ca, _ := secrets.FirstCA(dir) // if that is missing or damaged, no folder counts as this cluster's
	if certificates := keyscan.Certificates(ca); len(certificates) > 0 {
		origin.Project = render.ClusterID(certificates[0])
	}
	return origin
}
