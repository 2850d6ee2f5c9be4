package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/export"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/prepare"
	"github.com/imgforge/imgforge/boot/netboot/pxe"
	"github.com/imgforge/imgforge/boot/netboot/reinstall"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/internal/secrets"
)

type exportFlags struct {
	siteFlags
	to, subnet string
	reinstall  []string
	erase      reinstallFlags
}

func newExportCommand(a *app) *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export --to static|matchbox|dnsmasq --url URL [FOLDER]",
		Short: "Write the network boot tree for another server",
		Long: `Write what serve would serve into FOLDER, by default out/export/KIND.

  static    files for any web server or object storage, and settings for nginx
  matchbox  groups, profiles, configs and assets for Matchbox's data folder
  dnsmasq   settings and iPXE programs that lead machines to any of these, or to serve

The first two hold the nodes' private keys, and no release policy guards them there.
Their installers erase an installed node only if --reinstall names it, and then once.`,
		Example: "  imgforge export --to static --url http://192.0.2.2/lab /srv/lab\n" +
			"  imgforge export --to dnsmasq --url http://192.0.2.2:8080",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !slices.Contains([]string{"static", "matchbox", "dnsmasq"}, f.to):
				return usagef("--to is static, matchbox or dnsmasq")
			case f.url == "":
				return usagef("--url must say where machines will reach the server, such as http://192.0.2.2:8080")
			case f.to != "dnsmasq" && f.subnet != "":
				return usagef("--subnet is for --to dnsmasq")
			case f.to == "dnsmasq" &&
				(f.pool != "" || f.kernelArguments != nil || f.rejoin != "" || f.reinstall != nil || f.erase != reinstallFlags{}):
				return usagef("--pool, --rejoin, --reinstall and --kernel-argument are for the server that dnsmasq leads to")
			}
			dir, err := filepath.Abs(append(args, export.DefaultDir(a.outDir(), f.to))[0])
			if err != nil {
				return err
			}
			return a.withSiteOptions(f.siteFlags, func(o prepare.Options) error { return a.export(cmd.Context(), f, o, dir) })
		},
	}
	f.add(cmd)
	f.erase.add(cmd)
	cmd.Flags().StringSliceVar(&f.reinstall, "reinstall", nil,
		"let this `node`'s installer ERASE its installation, once; may be repeated")
	cmd.Flags().StringVar(&f.to, "to", "", "the `kind` of server: static, matchbox or dnsmasq")
	cmd.Flags().StringVar(&f.subnet, "subnet", "",
		"the `network` on which dnsmasq acts as a proxy (default: that of a node's or the URL's address)")
	return cmd
}

type exportReport struct {
	To       string    `json:"to"`
	Folder   string    `json:"folder"`
	Files    []string  `json:"files"`
	Findings diag.List `json:"findings"`
}

func (a *app) export(ctx context.Context, f exportFlags, o prepare.Options, dir string) error {
	write := a.exportSite
	if f.to == "dnsmasq" {
		write = a.exportDnsmasq
	}
	tree, warnings, err := write(ctx, f, o, dir)
	if err != nil {
		return err
	}
	a.printFindings(warnings)
	if a.json {
		return a.printJSON(exportReport{f.to, dir, tree.Names(), warnings.Sorted()})
	}
	_, err = fmt.Fprintf(a.stdout, "wrote %s (%d files)\n", dir, len(tree))
	return err
}

func (a *app) exportSite(
	ctx context.Context, f exportFlags, o prepare.Options, dir string,
) (tree export.Tree, warnings diag.List, err error) {
	if f.to == "static" {
		o.ConfigPath = export.StaticConfigPath
	}
	state, err := journal.Read(a.dir)
	if err != nil {
		return nil, nil, err
	}
	if f.ipxe != "" {
		o.Loaders, warnings = pxe.FindLoaders(f.ipxe)
		if warnings.HasErrors() {
			return nil, nil, warnings
		}
	}
	result, err := prepare.Site(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	for _, notice := range result.Notices[:min(len(result.Notices), mostNotices)] {
		a.notef("notice: %s", diag.Printable(notice))
	}
	erased, err := a.armExport(ctx, f, result.Site, state)
	if err != nil {
		return nil, nil, err
	}
	installed := func(m *netboot.Machine) bool {
		return m.Install && !erased[m.Name] && state.Of(m, a.now()).MayBeInstalled()
	}
	if f.to == "static" {
		tree, err = export.Static(result.Site, installed, dir)
	} else {
		tree, err = export.Matchbox(result.Site, installed)
		a.notef("notice: point iPXE at %s/%s: Matchbox's own boot.ipxe can mistake one machine for another",
			o.URL, export.MatchboxEntry)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := export.Remember(ctx, a.dir, dir, f.to); err != nil {
		a.notef("notice: render and diff will not say when this export is stale: %s", diag.Printable(err.Error()))
	}
	err = tree.Write(ctx, dir, export.Origin{Masters: result.Site.Masters, Owner: result.Site.Owner, Project: a.projectOwner()})
	return tree, slices.Concat(warnings, result.Warnings, export.Warnings(result.Site, installed, dir)), err
}

// projectOwner identifies the project's cluster, or returns "" if it has no authority yet.
func (a *app) projectOwner() string {
	ca, _ := secrets.PublicCA(a.dir) // with a damaged one, no folder counts as this cluster's
	if certificates := keyscan.Certificates(ca); len(certificates) > 0 {
		return media.OwnerOfCA(certificates[0])
	}
	return ""
}

// armExport gives installers the reinstalls that --reinstall or `serve reinstall` asked for, and returns their nodes.
func (a *app) armExport(
	ctx context.Context, f exportFlags, site *netboot.Site, state *journal.State,
) (erased map[string]bool, err error) {
	asked, err := a.askReinstall(ctx, f.reinstall, f.erase)
	if err != nil {
		return nil, err
	}
	erased = map[string]bool{}
	for _, m := range site.Machines {
		request := asked
		if !slices.Contains(f.reinstall, m.Name) {
			request, err = reinstall.Requests{Dir: a.dir, Site: site, Now: a.now()}.Pending(ctx, m, state)
		}
		if err == nil && request.ID != "" && m.Ignition != nil {
			m.Ignition, err = request.AddTo(m.Ignition)
			erased[m.Name] = true
			a.notef("notice: %s: a boot from this export before %s ERASES its installation, once",
				m.Name, status.When(request.Until))
		}
		if err != nil {
			return nil, err
		}
	}
	return erased, nil
}

func (a *app) exportDnsmasq(ctx context.Context, f exportFlags, o prepare.Options, dir string) (export.Tree, diag.List, error) {
	site, err := prepare.Machines(o.Dir, o.OutDir, o.Now())
	if err != nil {
		return nil, nil, err
	}
	site.URL = o.URL
	subnet, err := proxySubnet(f.subnet, site)
	if err != nil {
		return nil, nil, err
	}
	loaders, warnings := pxe.FindLoaders(f.ipxe)
	if warnings.HasErrors() {
		return nil, nil, warnings
	}
	a.notef("notice: these files hold no keys; the server at %s gives those out", o.URL)
	tree, err := export.Dnsmasq(site, loaders, subnet, dir)
	if err != nil {
		return nil, nil, err
	}
	return tree, warnings, tree.Write(ctx, dir, export.Origin{Project: a.projectOwner()})
}

// proxySubnet returns an address on the network that the machines boot on.
func proxySubnet(flag string, site *netboot.Site) (netip.Addr, error) {
	if flag != "" {
		if network, err := netip.ParsePrefix(flag); err == nil && network.Addr().Is4() {
			return network.Addr(), nil
		}
		return netip.Addr{}, usagef("--subnet %q is not an IPv4 network, such as 192.0.2.0/24", flag)
	}
	var candidates []netip.Addr
	for _, m := range site.Machines {
		candidates = append(candidates, m.Addresses...)
	}
	server, _ := url.Parse(site.URL)                 // which has been checked
	address, _ := netip.ParseAddr(server.Hostname()) // it may be a name
	if found := cmp.Or(slices.DeleteFunc(append(candidates, address),
		func(a netip.Addr) bool { return !a.Is4() })...); found.IsValid() {
		return found, nil
	}
	return netip.Addr{}, usagef("neither --url nor a node has an IPv4 address: name the machines' network with --subnet")
}
