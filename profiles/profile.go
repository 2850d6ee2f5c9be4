package profiles

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
)

// Profile is the validated settings of one level, or of several merged. Its
// lists and maps may be shared between nodes.
type Profile struct {
	Payload         Text                      `yaml:"payload"`
	Layers          []Text                    `yaml:"layers"`
	KernelArguments []Text                    `yaml:"kernelArguments"`
	Butane          []Text                    `yaml:"butane"`
	SSHKeys         []Text                    `yaml:"sshKeys"`
	Vars            map[string]Text           `yaml:"vars"`
	Labels          map[string]Text           `yaml:"labels"`
	Taints          []Text                    `yaml:"taints"`
	Kubelet         []yamlfile.At[*yaml.Node] `yaml:"kubelet"` // a mapping for each level that has one
	KernelModules   []Text                    `yaml:"kernelModules"`
	Sysctls         map[string]Text           `yaml:"sysctls"`
	TimeServers     []Text                    `yaml:"timeServers"`
	Network         NetworkFile               `yaml:"network"`
	Proxy           ProxyFile                 `yaml:"proxy"`
	Disks           Disks                     `yaml:"disks"`
	Tests           []Test                    `yaml:"tests"`
	Waivers         []Waiver                  `yaml:"waivers"`
	TrustedCAs      []layers.Certificate
	Fragments       []*ignition.Fragment // those that Butane names, each once
}

// with returns p overlaid by a later level. Values replace, maps merge by key,
// and lists add; under `network`, lists other than routes replace.
func (p Profile) with(later Profile) Profile {
	return Profile{
		Payload:         override(p.Payload, later.Payload),
		Layers:          union(p.Layers, later.Layers, textOf),
		KernelArguments: kargs.Merge(p.KernelArguments, later.KernelArguments, textOf),
		Butane:          union(p.Butane, later.Butane, textOf),
		SSHKeys:         union(p.SSHKeys, later.SSHKeys, textOf),
		Vars:            overlay(p.Vars, later.Vars),
		Labels:          overlay(p.Labels, later.Labels),
		Taints:          union(p.Taints, later.Taints, textOf),
		Kubelet:         slices.Concat(p.Kubelet, later.Kubelet),
		KernelModules:   union(p.KernelModules, later.KernelModules, textOf),
		Sysctls:         overlay(p.Sysctls, later.Sysctls),
		TimeServers:     union(p.TimeServers, later.TimeServers, textOf),
		Network: NetworkFile{p.Network.with(later.Network.LinkFile),
			mergeInterfaces(p.Network.Interfaces, later.Network.Interfaces)},
		Proxy: ProxyFile{override(p.Proxy.HTTP, later.Proxy.HTTP),
			override(p.Proxy.HTTPS, later.Proxy.HTTPS), union(p.Proxy.NoProxy, later.Proxy.NoProxy, textOf)},
		Disks:      p.Disks.with(later.Disks),
		Tests:      mergeTests(p.Tests, later.Tests),
		Waivers:    slices.Concat(p.Waivers, later.Waivers),
		TrustedCAs: union(p.TrustedCAs, later.TrustedCAs, func(c layers.Certificate) string { return string(c.PEM) }),
		Fragments:  union(p.Fragments, later.Fragments, func(f *ignition.Fragment) *ignition.Fragment { return f }),
	}
}

func (f LinkFile) with(later LinkFile) LinkFile {
	return LinkFile{
		Interface: override(f.Interface, later.Interface),
		Gateway:   replace(f.Gateway, later.Gateway),
		DNS:       replace(f.DNS, later.DNS),
		Search:    replace(f.Search, later.Search),
		MTU:       override(f.MTU, later.MTU),
		VLAN:      override(f.VLAN, later.VLAN),
		Routes:    slices.Concat(f.Routes, later.Routes),
		Bond: BondFile{
			Name:    override(f.Bond.Name, later.Bond.Name),
			Mode:    override(f.Bond.Mode, later.Bond.Mode),
			Members: replace(f.Bond.Members, later.Bond.Members),
			Options: overlay(f.Bond.Options, later.Bond.Options),
		},
	}
}

func mergeInterfaces(earlier, later []yamlfile.At[InterfaceFile]) []yamlfile.At[InterfaceFile] {
	merged := slices.Clone(earlier)
	for _, next := range later {
		i := slices.IndexFunc(merged,
			func(f yamlfile.At[InterfaceFile]) bool { return f.Value.Name.Value == next.Value.Name.Value })
		if i < 0 {
			merged = append(merged, next)
			continue
		}
		old, f := merged[i].Value, next.Value
		next.Value = InterfaceFile{f.Name, override(old.MAC, f.MAC),
			replace(old.Address, f.Address), override(old.DHCP, f.DHCP), old.with(f.LinkFile)}
		merged[i] = next
	}
	return merged
}

func textOf(t Text) string { return t.Value }

func override[T any](earlier, later yamlfile.At[T]) yamlfile.At[T] {
	if later.IsSet() {
		return later
	}
	return earlier
}

// replace lets an empty list undo an inherited one.
func replace(earlier, later []Text) []Text {
	if later != nil {
		return later
	}
	return earlier
}

func overlay(earlier, later map[string]Text) map[string]Text {
	if len(later) == 0 {
		return earlier
	}
	merged := make(map[string]Text, len(earlier)+len(later))
	maps.Copy(merged, earlier)
	maps.Copy(merged, later)
	return merged
}

// union appends the later items whose keys are new.
func union[T any, K comparable](earlier, later []T, key func(T) K) []T {
	if len(later) == 0 {
		return earlier
	}
	var merged []T
	seen := map[K]bool{}
	for _, item := range slices.Concat(earlier, later) {
		if !seen[key(item)] {
			seen[key(item)] = true
			merged = append(merged, item)
		}
	}
	return merged
}
