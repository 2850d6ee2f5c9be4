package store

import (
	"context"
	"fmt"
	"path"

	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpmrepo"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// Trust returns what a locked package must be signed with, for rpm.Open.
func (s *Store) Trust(p lockfile.Package) (rpm.Trust, error) {
	repository, _ := s.lock.Repository(p.Repository)
	keys, err := s.keyring(repository.Keys...)
	return rpm.Trust{Keys: keys, AllowUnsigned: repository.Unsigned}, err
}

// RPM returns the path of a package whose digest and signature are right. One
// that its repository has dropped is sought in the archive repositories.
func (s *Store) RPM(ctx context.Context, p lockfile.Package) (string, error) {
	file := fetch.File{Name: p.ID(), SHA256: p.SHA256, Size: p.Size, Sources: s.Sources(ctx, p)}
	if _, done := s.verified.Load(p.SHA256); !done {
		file.Verify = func(path string) error {
			trust, err := s.Trust(p)
			if err == nil {
				_, err = rpm.Open(path, p.ID(), trust)
			}
			return err
		}
	}
	path, err := s.client.File(ctx, file)
	if fetch.IsNotFound(err) {
		return "", fmt.Errorf("%w\n  hint: `imgforge lock --update %s` moves to a build that is still published", err, p.Name)
	} else if err != nil {
		return "", err
	}
	s.verified.Store(p.SHA256, true)
	return path, nil
}

// Sources yields the places that may have a package, the cheapest guess first: an
// archive's package list is large, and Fedora's is one flat folder.
func (s *Store) Sources(ctx context.Context, p lockfile.Package) fetch.Sources {
	return func(yield func(fetch.Source) bool) {
		own, _ := s.lock.Repository(p.Repository)
		candidates := []fetch.Sources{s.repository(ctx, own).Alternatives(p.URL)}
		if own.BaseURL == "" {
			candidates = append(candidates, s.repository(ctx, own).Seek(p))
		}
		for _, archive := range s.lock.Repositories {
			// Another publisher's archive would only learn the package's name.
			if archive.Archive && archive.KeySource == own.KeySource {
				if archive.BaseURL != "" {
					candidates = append(candidates, fetch.URLs(s.os.Mirrored(archive.BaseURL+path.Base(p.URL))))
				}
				candidates = append(candidates, s.repository(ctx, archive).Seek(p))
			}
		}
		tried := map[string]bool{}
		for _, sources := range candidates {
			for source := range sources {
				if !tried[source.URL] && !yield(source) {
					return
				}
				tried[source.URL] = true
			}
		}
	}
}

// opening names an open repository, which lasts only as long as its context.
type opening struct {
	ctx  context.Context
	name string
}

func (s *Store) repository(ctx context.Context, r lockfile.Repository) *rpmrepo.Repository {
	found, _ := s.repositories.LoadOrStore(opening{ctx, r.Name}, rpmrepo.Open(ctx, s.client, s.os, r))
	return found.(*rpmrepo.Repository)
}
