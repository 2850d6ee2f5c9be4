package kubernetes

import (
	"encoding/json"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/render/check/model"
)

const cniDir = "/etc/cni/net.d"

// cniRange is a range from which a CNI plugin gives out addresses.
type cniRange struct {
	Value
	prefix netip.Prefix
	// routed is set if the node gets an address and a route in the range. Other
	// plugins put pods on the host's own network, on purpose.
	routed bool
	bridge string
}

type cniFile struct {
	ranges   []cniRange
	findings diag.List
}

func readCNI(f *model.File) (c cniFile) {
	if err := json.Unmarshal([]byte(f.Text), &struct{}{}); err != nil {
		at := f.Pos
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at = f.AtOffset(int(syntax.Offset) - 1)
		}
		c.findings.Add(diag.Errorf(at, "runtime-config", "the runtime cannot load the pod network in %s: %v", f.Path, err).
			WithHint("write one JSON object, without comments or a comma after the last item"))
		return c
	}
	y := ReadYAML(f)
	for _, doc := range y.Docs {
		for _, plugin := range append(slices.Clip(Items(doc, "plugins")), doc) {
			kind := y.Value(plugin, "type").Text
			gateway := y.Value(plugin, "isGateway").Text == "true" || y.Value(plugin, "isDefaultGateway").Text == "true"
			c.addRanges(y, yamlfile.Lookup(plugin, "ipam"),
				cniRange{routed: kind == "ptp" || kind == "bridge" && gateway, bridge: y.Value(plugin, "bridge").Text})
		}
	}
	return c
}

func (c *cniFile) addRanges(y *YAML, ipam *yaml.Node, r cniRange) {
	if ipam == nil {
		return
	}
	for _, key := range []string{"subnet", "range"} {
		r.Value = y.Value(ipam, key)
		if prefix, err := netip.ParsePrefix(r.Text); err == nil {
			r.prefix = prefix
			c.ranges = append(c.ranges, r)
		}
	}
	for _, child := range ipam.Content {
		c.addRanges(y, child, r)
	}
}

// checkCNINetworks finds CNI configurations that are not JSON, or whose ranges overlap another network.
func checkCNINetworks(n *model.Node) {
	var earlier []cniRange
	for _, f := range n.Files {
		if f.BuiltIn || !f.Known || !distro.Under(f.Real, cniDir) || f.Dir() != cniDir ||
			!slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(f.Real)) {
			continue
		}
		c := model.Memo(f, readCNI)
		n.ReportAll(c.findings, f.Path)
		for _, r := range c.ranges {
			what := "the pod network " + r.Text + " in " + f.Path
			if r.routed {
				checkAgainstHost(n, what, r.prefix, r.Pos, r.bridge, f.Path)
			}
			checkAgainstServices(n, what, r.prefix, r.Pos, serviceNetworks(n), f.Path)
			for _, other := range earlier {
				if r.routed && other.routed && r.bridge != other.bridge && r.prefix.Overlaps(other.prefix) {
					n.Report(diag.Warnf(r.Pos, "overlapping-networks",
						"%s overlaps %s of another CNI network, so only one of the two can be in use", what, other.Text).
						WithHint(otherRange), f.Path)
				}
			}
		}
		earlier = append(earlier, c.ranges...)
	}
}

const otherRange = "choose a range that nothing else on the node uses"

func serviceNetworks(n *model.Node) []netip.Prefix {
	if !n.IsKubernetes() {
		return nil
	}
	return n.Project.Kubernetes.ServiceCIDRs
}

func checkAgainstHost(n *model.Node, what string, network netip.Prefix, at diag.Pos, bridge, subject string) {
	for _, host := range n.HostNetworks() {
		if host.Prefix.Overlaps(network) && (bridge == "" || host.Interface != bridge) {
			n.Report(diag.Errorf(at, "overlapping-networks",
				"%s overlaps the node's network %s, "+
					"so traffic to that network takes the wrong route", what, host.Prefix.Masked()).WithHint(otherRange), subject)
		}
	}
}

func checkAgainstServices(
	n *model.Node, what string, network netip.Prefix, at diag.Pos, services []netip.Prefix, subject string,
) {
	for _, service := range services {
		if service.Overlaps(network) {
			n.Report(diag.Errorf(at, "overlapping-networks",
				"%s overlaps the service network %s, so a pod and a service may get one address", what, service).
				WithHint(otherRange), subject)
		}
	}
}

func prefixes(f Flag) (all []netip.Prefix) {
	for text := range strings.SplitSeq(f.Text, ",") {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			all = append(all, prefix)
		}
	}
	return all
}

// checkNetworkFlags covers the networks that the user gives to a component directly.
func checkNetworkFlags(n *model.Node, p *Process) {
	services := serviceNetworks(n)
	if f, set := p.Get("service-cluster-ip-range"); set && f.Own {
		services = prefixes(f)
		for _, network := range services {
			what := "the service network " + network.String() + " in " + f.Label
			checkAgainstHost(n, what, network, f.Pos, "", p.Subject)
			if own, _ := p.Get("cluster-cidr"); !own.Own && n.IsKubernetes() &&
				slices.ContainsFunc(n.Project.Kubernetes.PodCIDRs, network.Overlaps) {
				n.Report(diag.Errorf(f.Pos, "overlapping-networks",
					"%s overlaps kubernetes.podCIDR, so a pod and a service may get one address", what).WithHint(otherRange),
					p.Subject)
			}
		}
	}
	for _, name := range []string{"cluster-cidr", "pod-cidr"} {
		if f, set := p.Get(name); set && f.Own {
			for _, network := range prefixes(f) {
				what := "the pod network " + network.String() + " in " + f.Label
				checkAgainstHost(n, what, network, f.Pos, "", p.Subject)
				checkAgainstServices(n, what, network, f.Pos, services, p.Subject)
			}
		}
	}
}
