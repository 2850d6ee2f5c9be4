package build

import (
	"context"
	"io"

	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/resolve"
	"github.com/imgforge/imgforge/layers/store"
)

// Session is an open output folder, with all that a project's roles are built from. Close it when done.
type Session struct {
	*Output
	Spec  layers.Spec
	Lock  *lockfile.Lock
	Store *store.Store
}

// Start reads the project's lock, or makes it if there is none, and then opens the output folder.
func Start(ctx context.Context, outDir string, spec layers.Spec, client *fetch.Client, notices io.Writer) (*Session, error) {
	lock, err := resolve.Ensure(ctx, spec, client, notices)
	if err != nil {
		return nil, err
	}
	output, err := Open(ctx, outDir)
	if err != nil {
		return nil, err
	}
	return &Session{output, spec, lock, store.New(client, spec, lock)}, nil
}

// BuildRole brings one of a role's artifacts up to date.
func (s *Session) BuildRole(ctx context.Context, role layers.Role, format imagerecord.Format) (Result, error) {
	return s.Build(ctx, Request{Spec: s.Spec, Role: role, Format: format, Lock: s.Lock, Store: s.Store})
}
