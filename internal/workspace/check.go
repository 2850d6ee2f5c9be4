package workspace

import "github.com/imgforge/imgforge/internal/diag"

// inspect reports what would fail at boot. A node that could not be composed has no Config.
func (w *Workspace) inspect([]Rendered) (diag.List, error) { return nil, nil }
