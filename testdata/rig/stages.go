package rig

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// stage is one cached step. It fills a folder from its sources and from earlier stages.
type stage struct {
	name  string
	needs []string
	// sources are the files and folders of this package that make its recipe.
	sources []string
	// inputs describes whatever else it is made from.
	inputs func(places, io.Writer) error
	// make fills out. If it is nil, recipe/NAME.sh does.
	make func(p places, out string) error
}

// stages are in the order in which they are built.
var stages = []stage{
	{name: "debian"},
	{name: "ignition"},
	{name: "crates", sources: []string{"crates"}},
	{name: "programs", sources: []string{"programs"}},
	{name: "tree", needs: []string{"debian", "ignition", "crates"}, sources: []string{"overlay", "recipe/lib.sh"}},
	{name: "rpmdb", sources: []string{"rpmdb.go"}, inputs: describeBasePackages, make: makeRPMDB},
	{name: "image", needs: []string{"tree", "rpmdb"}},
	{name: "disk", needs: []string{"tree", "image"}, sources: []string{"recipe/grub.cfg"}},
	{name: "live", needs: []string{"tree", "disk"}},
	{name: "compressed", needs: []string{"disk"}},
	{name: "layered", needs: []string{"debian"}},
	{name: "containers", needs: []string{"debian", "programs"}, sources: []string{"containers.go", "layer.go", "libraries.go"},
		inputs: describeContainerPrograms, make: makeContainers},
}

// previousStages make the Kubernetes that upgrade tests start from. Only BuildPrevious builds them.
var previousStages = []stage{
	{name: "etcd35", sources: []string{"previous/etcd"}},
	{name: "previous", needs: []string{"debian", "programs", "etcd35"},
		sources: []string{"previous.go", "containers.go", "layer.go", "libraries.go"}, make: makePreviousContainers},
}

func (s stage) script() string { return filepath.Join("recipe", s.name+".sh") }

// nameStages gives each stage a folder whose name changes with anything that it is made from.
func (p *places) nameStages(stages []stage) error {
	p.stages = map[string]string{}
	for _, s := range stages {
		hash := sha256.New()
		if err := p.describe(hash, s); err != nil {
			return fmt.Errorf("reading the recipe of the rig's stage %q: %w", s.name, err)
		}
		p.stages[s.name] = filepath.Join(p.cache, fmt.Sprintf("%s-%x", s.name, hash.Sum(nil)[:8]))
	}
	return nil
}

// checkBuilt fails if the cache lacks a stage, and names the target of make that builds it.
func (p places) checkBuilt(stages []stage, target string) error {
	for _, s := range stages {
		if _, err := os.Stat(p.stages[s.name]); err != nil {
			return fmt.Errorf("the rig's stage %q is missing or stale: run make %s", s.name, target)
		}
	}
	return nil
}

func (p places) describe(w io.Writer, s stage) error {
	for _, need := range s.needs {
		fmt.Fprintln(w, filepath.Base(p.stages[need]))
	}
	sources := s.sources
	if s.make == nil {
		sources = append([]string{s.script()}, sources...)
	}
	for _, source := range sources {
		if err := p.describeSource(w, source); err != nil {
			return err
		}
	}
	if s.inputs == nil {
		return nil
	}
	return s.inputs(p, w)
}

// describeSource writes what git keeps of the files, so that every clone agrees.
func (p places) describeSource(w io.Writer, source string) error {
	return filepath.Walk(filepath.Join(p.source, source), func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		name, err := filepath.Rel(p.source, path)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		fmt.Fprintf(w, "%q %t %x\n", name, info.Mode()&0o100 != 0, sha256.Sum256(data))
		return err
	})
}
