package render

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/payload"
)

// extensionCA returns the CA certificate that a built extension must hold. That is the real one, even beside throwaway secrets.
func (w *Workspace) extensionCA(in Inputs, store *secrets.Store) ([]byte, error) {
	switch {
	case in.Builds == IgnoreBuilds:
		return nil, nil
	case store.IsThrowaway():
		return secrets.PublicCA(w.dir)
	}
	return []byte(store.Authorities[secrets.CA].CertificatePEM), nil
}

// unbuiltExtensions names the roles whose extension has no current build, but for those that the inputs leave out already.
func (w *Workspace) unbuiltExtensions(in Inputs, ca []byte) (names []string) {
	for _, listed := range w.Project.Roles {
		role := w.adaptRole(listed, in)
		if role.Payload != layers.PayloadExtension {
			continue
		}
		_, err := w.payloadFor(role, in, ca)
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

// payloadFor is payloadFragment as far as the inputs ask for locks and builds.
func (w *Workspace) payloadFor(role *profiles.Role, in Inputs, ca []byte) (*ignition.Fragment, error) {
	from := payload.Inputs{OutDir: w.outDir, ExtensionURL: in.ExtensionURL}
	if in.Builds == OptionalBuilds {
		from.OutDir = filepath.Join(w.dir, "out")
	}
	if in.Builds != IgnoreBuilds {
		return w.payloadFragment(role, ca, from)
	}
	if role.Payload != layers.PayloadDownload {
		return nil, nil
	}
	fragment, err := w.payloadFragment(role, ca, from)
	if problems, ok := errors.AsType[diag.List](err); ok {
		return nil, problems.Without(lockfile.ErrNotLocked).Err()
	}
	return fragment, err
}

// payloadFragment returns what brings the role's programs to a node, or nil if it needs nothing.
func (w *Workspace) payloadFragment(role *profiles.Role, ca []byte, from payload.Inputs) (*ignition.Fragment, error) {
	described, problems := w.imageRole(role, ca)
	if problems.HasErrors() {
		return nil, problems
	}
	data, err := payload.Fragment(w.spec(), described, from)
	if data == nil || err != nil {
		return nil, err
	}
	fragment, problems := ignition.Literal(ignition.ByPayload, "(payload "+string(role.Payload)+")", data)
	return fragment, problems.Err()
}
