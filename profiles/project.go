package profiles

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
)

// ClusterFileName is the project's main file.
const ClusterFileName = "cluster.yaml"

// MaxNodes is the most nodes that a project may list.
const MaxNodes = 20_000

// Project is a loaded project. Nothing changes it, its roles or its nodes once it is loaded.
type Project struct {
	Name            string
	Kubernetes      Kubernetes
	OS              layers.OS
	PKI             PKI
	RegistryMirrors map[string][]string // URLs without a trailing slash
	Addons          []Addon
	Roles           []*Role // by name
	Nodes           []*Node // as listed
	Masters         []*Node // by name
	// Kept tells of each settled value that is used in place of a default.
	Kept []string
}

// Role is a profile with its ancestors and the cluster's settings applied.
type Role struct {
	Name               string
	Kubernetes, Master bool
	Abstract           bool
	Payload            layers.Payload
	Nodes              []*Node
	// Settings are those that each of the role's nodes starts from.
	Settings Profile
	// Pool is nil if the role has listed nodes, is abstract, or is for masters.
	Pool *Pool
	// ConfiguresZram is set, once the role's layers are read, if one of them has settings for zram.
	ConfiguresZram bool

	builtIn []*ignition.Fragment
}

// Pool is the machines that boot a role without being listed in cluster.yaml. They all get the same config.
type Pool struct {
	// Node stands for any one of the machines. It has no name, MAC address or fixed address.
	Node *Node
	// Errors are about values that only a listed node has, such as ${{ node.name }}. They count only if the pool is
	// rendered, because the role may be meant for nodes that are not listed yet.
	Errors diag.List
}

// Node is a machine with all its settings applied.
type Node struct {
	Name string
	Pos  diag.Pos
	Role *Role
	Profile
	// BuiltIn are imgforge's own fragments, which merge before the user's.
	BuiltIn []*ignition.Fragment
	MAC     string
	// UUID is in lower case. It and Serial are the machine's SMBIOS identity, if the user gave it.
	UUID, Serial string
	// Addresses are the fixed ones, with that of the cluster's first family first.
	Addresses   []netip.Prefix
	Connections []Connection // the main one first
	PodCIDRs    []netip.Prefix
	Values      values.Set

	file NodeFile
}

// IsPool reports whether the node stands for any machine that boots its role without being listed.
func (n *Node) IsPool() bool { return n.Role != nil && n.Role.Pool != nil }

// PoolErrors returns the errors of the pool that the node stands for, or nil for a listed node.
func (n *Node) PoolErrors() diag.List {
	if n.IsPool() {
		return n.Role.Pool.Errors
	}
	return nil
}

// Output returns the name of the node's rendered files.
func (n *Node) Output() string {
	if n.IsPool() {
		return n.Role.Name
	}
	return n.Name
}

// Address returns the node's main fixed address, which is invalid under plain DHCP.
func (n *Node) Address() netip.Addr {
	if len(n.Addresses) == 0 {
		return netip.Addr{}
	}
	return n.Addresses[0].Addr()
}

// WithMirrors returns a copy of the project in which each mirror's URL is what replace returns for it.
func (p *Project) WithMirrors(replace func(url string) string) *Project {
	changed := *p
	changed.OS.Mirror.Value = replace(p.OS.Mirror.Value)
	changed.OS.Mirrors = maps.Clone(p.OS.Mirrors)
	for prefix, mirror := range p.OS.Mirrors {
		mirror.Value = replace(mirror.Value)
		changed.OS.Mirrors[prefix] = mirror
	}
	changed.RegistryMirrors = map[string][]string{}
	for registry, mirrors := range p.RegistryMirrors {
		for _, mirror := range mirrors {
			changed.RegistryMirrors[registry] = append(changed.RegistryMirrors[registry], replace(mirror))
		}
	}
	return &changed
}

// Role returns the role called name, or a finding at the given place.
func (p *Project) Role(name string, at diag.Pos) (*Role, diag.List) {
	var known []string
	for _, role := range p.Roles {
		switch {
		case role.Name != canonicalRole(name):
			if !role.Abstract {
				known = append(known, role.Name)
			}
		case role.Abstract:
			return nil, diag.List{diag.Errorf(at, "unknown-role", "the role %q is abstract", name).
				WithHint("use a role that extends it, such as worker")}
		default:
			return role, nil
		}
	}
	return nil, diag.List{diag.Errorf(at, "unknown-role", "unknown role %q", name).
		WithHint("%s (a role of your own is a file in profiles/)", diag.Suggest(name, known))}
}

// loader collects problems while it resolves a project.
type loader struct {
	files, builtin *projectfs.FS
	fragments      map[string]*ignition.Fragment
	broken         map[string]bool   // roles whose own problem has been reported
	anchors        map[string]string // a trust anchor's name on the node → its file
	unresolved     bool              // some node has no role, so what depends on the set of nodes is unknown
	settled        Settled
	recorded       bool // settled comes from a readable SettledFileName
	kept           []string
	problems       diag.List
}

// Load reads a project. Beside errors it returns as much as it could resolve,
// so that later stages can report their problems too, or nil if that is nothing.
// Fragments read their local files later, so files must stay open.
func Load(files *projectfs.FS) (*Project, diag.List) {
	return LoadAssuming(files, Settled{})
}

// LoadAssuming is Load with the values that stand in for SettledFileName if there is none.
func LoadAssuming(files *projectfs.FS, settled Settled) (*Project, diag.List) {
	l := &loader{
		settled:   settled,
		files:     files,
		builtin:   projectfs.BuiltIn(BuiltIn()),
		fragments: map[string]*ignition.Fragment{},
		broken:    map[string]bool{},
		anchors:   map[string]string{},
	}
	file, readable := l.clusterFile()
	chains := l.profiles()
	if !readable {
		return nil, l.problems
	}
	p := &Project{Name: "kubernetes", OS: file.OS}
	if l.matches(file.Name, hostName, "cluster name") {
		p.Name = file.Name.Value
	}
	l.problems.Add(file.OS.Validate()...)
	l.readSettled()
	p.Kubernetes = l.kubernetes(file.Kubernetes)
	p.PKI = l.pki(file.PKI)
	p.RegistryMirrors = l.mirrors(file.RegistryMirrors)
	p.Addons = l.addons()
	cluster := l.roleLevel(l.files, ClusterFileName, file.RoleSettings)
	l.roles(p, chains, cluster)
	l.nodes(p, file.Nodes)
	l.topology(p)
	l.expandArguments(p, cluster)
	for _, n := range p.All() {
		l.finish(p, n)
	}
	l.podNetwork(p)
	p.Kept = l.kept
	return p, l.problems
}

// All returns the listed nodes, and then the pool of every role that has none and may have one.
func (p *Project) All() []*Node {
	all := slices.Clone(p.Nodes)
	for _, role := range p.Roles {
		if role.Pool != nil {
			all = append(all, role.Pool.Node)
		}
	}
	return all
}

func (l *loader) clusterFile() (file ClusterFile, readable bool) {
	if !l.files.Exists(ClusterFileName) {
		for _, misnamed := range l.files.Lookalikes(ClusterFileName) {
			l.errorf(diag.Pos{File: misnamed}, "missing-file", "rename it to "+ClusterFileName,
				"imgforge reads %s, not %s", ClusterFileName, misnamed)
		}
		return file, l.problems == nil
	}
	readable = decodeFile(l, l.files, ClusterFileName, &file, &file.Version)
	if len(file.Nodes) > MaxNodes {
		l.errorf(file.Nodes[MaxNodes].Pos, "limit", "split the machines over several clusters",
			"%d nodes are more than the limit of %d", len(file.Nodes), MaxNodes)
		return file, false
	}
	return file, readable
}

// decodeFile reads a versioned file, and reports whether it can be understood at all.
func decodeFile[T any](l *loader, files *projectfs.FS, name string, out *T, version *yamlfile.At[int]) bool {
	return decodeVersion(l, files, name, out, version, formatVersion)
}

// decodeVersion is decodeFile for a format of which want is the newest version. It reads the earlier ones too.
func decodeVersion[T any](l *loader, files *projectfs.FS, name string, out *T, version *yamlfile.At[int], want int) bool {
	data, problems := files.ReadFile(name, diag.Pos{})
	l.problems.Add(problems...)
	if problems != nil {
		return false
	}
	name = files.Display(name)
	root, problems := yamlfile.Parse(name, data)
	l.problems.Add(problems...)
	if root == nil {
		return false
	}
	if variant := yamlfile.Lookup(root, "variant"); variant != nil {
		l.errorf(yamlfile.PosOf(name, variant), "unknown-key",
			"give a fragment the ending .bu, and list it under `butane:`", "this file is Butane")
		return false
	}
	problems = yamlfile.Decode(name, root, out)
	isEarlier := version.Value >= 1 && version.Value < want
	if !isEarlier && (version.IsSet() || yamlfile.Lookup(root, "version") == nil || problems == nil) {
		l.problems.Add(yamlfile.CheckVersion(name, *version, want)...)
	}
	if version.Value > want {
		return false // its keys would only be noise
	}
	l.problems.Add(problems...)
	return true
}

func (l *loader) errorf(at diag.Pos, rule, hint, format string, args ...any) {
	l.problems.Add(diag.Errorf(at, rule, format, args...).WithHint("%s", hint))
}

func (l *loader) warnf(at diag.Pos, rule, hint, format string, args ...any) {
	l.problems.Add(diag.Warnf(at, rule, format, args...).WithHint("%s", hint))
}
