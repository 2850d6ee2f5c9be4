// Package netboot describes what a network boot serves, as finished bytes and
// files. Its subpackages make such a site from a project, and serve or export it.
package netboot

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kargs"
)

// Policy says how often a config, which holds keys, is given out.
type Policy string

// The policies.
const (
	Once   Policy = "once"
	Always Policy = "always"
)

// Site is everything that one project serves. Nothing changes it once it is in use.
type Site struct {
	Cluster string
	// URL is where machines reach the server, without a trailing slash.
	URL      string
	Machines []*Machine
	// Masters describes the masters that the configs were made for.
	Masters []string
	// Owner identifies the cluster whose keys they hold.
	Owner string
	// Pool is what unlisted machines boot, if they may.
	Pool *Machine
	// Assets are by their path under /assets/. No other file is served.
	Assets map[string]Asset
	// Missing are the assets that machines need and that are not built.
	Missing []Missing
	// Expires is when the first credential in a config does; zero if there is none.
	Expires time.Time

	index map[key]*Machine
}

// Machine is a listed node, or a pool.
type Machine struct {
	Name, Role         string
	Kubernetes, Master bool
	// MACs are in lower case with colons, the main interface's first.
	MACs         []string
	UUID, Serial string
	// Addresses are the machine's own, if they are known.
	Addresses []netip.Addr
	// Reserved is the address that a DHCP server must give it, if any.
	Reserved netip.Addr
	// Install is whether its boot runs an installer.
	Install bool
	// Token is the secret with which its installer reports success.
	Token string

	Boot     Boot
	Missing  []Missing
	Ignition []byte
	// Erasing, if set, returns Ignition with a request that lets the installer erase an installation.
	Erasing func(request string) ([]byte, error)
}

// Boot is what iPXE loads. Its URLs are absolute.
type Boot struct {
	Kernel    string
	Arguments kargs.List
	Initrds   []Initrd
}

// Initrd is one initial RAM disk. UEFI kernels ask for it by name.
type Initrd struct{ Name, URL string }

// Missing is an asset that is not built.
type Missing struct {
	Name    string `json:"name"`
	Command string `json:"command"`
}

func (m Missing) String() string { return fmt.Sprintf("%s is missing: run `%s`", m.Name, m.Command) }

// Asset is a file, or bytes, that hold no secret.
type Asset struct {
	Data []byte
	Path string
	// Info describes the file at Path as it was when the site was made.
	Info fs.FileInfo
}

// Open opens the asset's file. Configs hold its digest, so one that has been
// replaced, by a build or by a link to something else, is refused.
func (a Asset) Open() (*os.File, error) {
	f, err := os.Open(a.Path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && (!os.SameFile(info, a.Info) || info.Size() != a.Info.Size() || !info.ModTime().Equal(a.Info.ModTime())) {
		err = fmt.Errorf("%s has changed since the project was loaded", a.Path)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Add lists a machine.
func (s *Site) Add(m *Machine) {
	if s.index == nil {
		s.index = map[key]*Machine{}
	}
	s.Machines = append(s.Machines, m)
	for _, k := range m.keys() {
		s.index[k] = m
	}
}

// Named returns the listed machines of those names, each once.
func (s *Site) Named(names []string) (machines []*Machine, err error) {
	var known []string
	for _, m := range s.Machines {
		known = append(known, m.Name)
	}
	var problems diag.List
	for _, name := range names {
		if i := slices.Index(known, name); i < 0 {
			problems.Add(diag.Errorf(diag.Pos{}, "unknown-node", "unknown node %q", name).
				WithHint("%s", diag.Suggest(name, known)))
		} else if !slices.Contains(machines, s.Machines[i]) {
			machines = append(machines, s.Machines[i])
		}
	}
	return machines, problems.Err()
}

// Lack notes an asset that is not built.
func (s *Site) Lack(missing Missing) {
	if !slices.ContainsFunc(s.Missing, func(m Missing) bool { return m.Name == missing.Name }) {
		s.Missing = append(s.Missing, missing)
	}
}

// All returns the listed machines and then the pool.
func (s *Site) All() []*Machine {
	if s.Pool == nil {
		return s.Machines
	}
	return append(slices.Clip(s.Machines), s.Pool)
}
