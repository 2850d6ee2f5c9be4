package workspace

import (
	"github.com/imgforge/imgforge/internal/diff"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/redact"
)

// Software says what each role runs, by the project and its lock.
func (w *Workspace) Software() (software map[*project.Role]diff.Software, err error) {
	lock, err := w.readLock()
	if err != nil {
		return nil, err
	}
	redactor := redact.New(w.Values()...)
	software = map[*project.Role]diff.Software{}
	for _, role := range w.Project.Roles {
		software[role] = diff.SoftwareOf(w.spec(), imageRole(role), lock, redactor)
	}
	return software, nil
}
