package lockfile

import (
	"github.com/imgforge/imgforge/internal/layerfile"
)

// Plan is a role's layer definitions joined with what the lock holds for them.
// With Lock.OS it names every input of the role's image, by content or digest.
type Plan struct {
	Layers []PlanLayer
	Images []Image // all the role's container images, sorted by reference
}

// PlanLayer is one layer of a Plan.
type PlanLayer struct {
	layerfile.Layer
	RPMs    []Package // sorted by ID
	Fetched []Fetched // one for each of Downloads
}

// Fetched is a layer's download with the file that the lock chose for it.
type Fetched struct {
	layerfile.Download
	Locked Download
}
