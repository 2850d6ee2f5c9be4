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

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/netboot"
	"github.com/imgforge/imgforge/internal/netboot/export"
	"github.com/imgforge/imgforge/internal/netboot/journal"
	"github.com/imgforge/imgforge/internal/netboot/prepare"
	"github.com/imgforge/imgforge/internal/netboot/pxe"
)

func init() { register(newExportCommand) }

type exportFlags struct {
	siteFlags
	to, subnet string
}

func newExportCommand(a *app) *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export --to static|matchbox|dnsmasq --url URL [FOLDER]",
		Short: "Write the network boot tree for another server",
		Long: `Write what serve would serve, into FOLDER or export/KIND among the results.

  static    files for any web server or object storage, and settings for nginx
  matchbox  groups, profiles, configs and assets for Matchbox's data folder
  dnsmasq   settings and iPXE programs that lead machines to any of these, or to serve

The first two hold the nodes' private keys, and no release policy guards them there.`,
		Example: "  imgforge export --to static --url http://192.0.2.2/lab /srv/lab\n  imgforge export --to dnsmasq --url http://192.0.2.2:8080",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !slices.Contains([]string{"static", "matchbox", "dnsmasq"}, f.to):
				return usagef("--to is static, matchbox or dnsmasq")
			case f.url == "":
				return usagef("--url must say where machines will reach the server, such as http://192.0.2.2:8080")
			case f.to != "dnsmasq" && (f.ipxe != "" || f.subnet != ""):
				return usagef("--ipxe and --subnet are for --to dnsmasq")
			case f.to == "dnsmasq" && (f.pool != "" || f.kernelArguments != nil || f.rejoin != ""):
				return usagef("--pool, --rejoin and --kernel-argument are for the server that dnsmasq leads to")
			}
			dir, err := filepath.Abs(append(args, filepath.Join(a.outDir(), "export", f.to))[0])
			if err != nil {
				return err
			}
			return a.withSiteOptions(f.siteFlags, func(o prepare.Options) error { return a.export(cmd.Context(), f, o, dir) })
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.to, "to", "", "the `kind` of server: static, matchbox or dnsmasq")
	cmd.Flags().StringVar(&f.subnet, "subnet", "", "the `network` on which dnsmasq acts as a proxy (default: that of a node's or the URL's address)")
	return cmd
}

type exportReport struct {
	To       string    `json:"to"`
	Folder   string    `json:"folder"`
	Files    []string  `json:"files"`
	Findings diag.List `json:"findings"`
}

func (a *app) export(ctx context.Context, f exportFlags, o prepare.Options, dir string) error {
	makeTree := a.exportSite
	if f.to == "dnsmasq" {
		makeTree = a.exportDnsmasq
	}
	tree, warnings, err := makeTree(ctx, f, o, dir)
	if err != nil {
		return err
	}
	if err := tree.Write(ctx, dir); err != nil {
		return err
	}
	if a.printFindings(warnings); a.json {
		return a.printJSON(exportReport{f.to, dir, tree.Names(), warnings.Sorted()})
	}
	_, err = fmt.Fprintf(a.stdout, "wrote %s (%d files)\n", dir, len(tree))
	return err
}

func (a *app) exportSite(ctx context.Context, f exportFlags, o prepare.Options, dir string) (tree export.Tree, warnings diag.List, err error) {
	if f.to == "static" {
		o.ConfigPath = export.StaticConfigPath
	}
	state, err := journal.Read(a.dir)
	if err != nil {
		return nil, nil, err
	}
	result, err := prepare.Site(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	for _, notice := range result.Notices[:min(len(result.Notices), mostNotices)] {
		a.notef("notice: %s", diag.Printable(notice))
	}
	installed := func(m *netboot.Machine) bool { return !state.Of(m, a.now()).Installed.IsZero() }
	if f.to == "static" {
		tree, err = export.Static(result.Site, installed, dir)
	} else {
		tree, err = export.Matchbox(result.Site, installed)
	}
	return tree, append(result.Warnings, export.Warnings(result.Site, installed, dir)...), err
}

func (a *app) exportDnsmasq(_ context.Context, f exportFlags, o prepare.Options, dir string) (export.Tree, diag.List, error) {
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
	return tree, warnings, err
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
	if found := cmp.Or(slices.DeleteFunc(append(candidates, address), func(a netip.Addr) bool { return !a.Is4() })...); found.IsValid() {
		return found, nil
	}
	return netip.Addr{}, usagef("neither --url nor a node has an IPv4 address: name the machines' network with --subnet")
}
