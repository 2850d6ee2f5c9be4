package render

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/payload"
)

// unbuiltExtensions names the roles whose extension has no current build, except those that the inputs leave out already.
func (w *Workspace) unbuiltExtensions(in Inputs) (names []string) {
	for _, listed := range w.Project.Roles {
		role := w.adaptRole(listed, in)
		if role.Payload != layers.PayloadExtension {
			continue
		}
		_, err := w.payloadFor(role, in)
		if _, unbuilt := errors.AsType[diag.List](err); !unbuilt {
			continue
		}
		names = append(names, role.Name)
		if len(role.Nodes) > 0 {
			w.Notices = append(w.Notices,
				fmt.Sprintf("left out the extension of the role %s, which has no current build", role.Name))
		}
	}
	return names
}

// payloadFor calls payloadEntries, and tolerates a missing lock or build if in.Builds allows that.
func (w *Workspace) payloadFor(role *profiles.Role, in Inputs) ([]*ignition.Entry, error) {
	from := payload.Inputs{OutDir: w.outDir, ExtensionURL: in.ExtensionURL}
	if in.Builds == OptionalBuilds {
		from.OutDir = filepath.Join(w.dir, "out")
	}
	if in.Builds != IgnoreBuilds {
		return w.payloadEntries(role, from)
	}
	if role.Payload != layers.PayloadDownload {
		return nil, nil
	}
	entries, err := w.payloadEntries(role, from)
	if problems, ok := errors.AsType[diag.List](err); ok {
		return nil, problems.Without(lockfile.ErrNotLocked).Err()
	}
	return entries, err
}

// payloadEntries returns the entries that bring the role's programs to a node, or nil if it needs none.
func (w *Workspace) payloadEntries(role *profiles.Role, from payload.Inputs) ([]*ignition.Entry, error) {
	described, problems := w.imageRole(role)
	if problems.HasErrors() {
		return nil, problems
	}
	source, err := payload.Fragment(w.spec(), described, from)
	if source == nil || err != nil {
		return nil, err
	}
	entries, problems := ignition.Payload("(payload "+string(role.Payload)+")", *source)
	return entries, problems.Err()
}
