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
	trust, err := s.Trust(p)
	if err != nil {
		return "", err
	}
	verify := func(path string) error {
		_, err := rpm.Open(path, p.ID(), trust)
		return err
	}
	path, err := s.client.File(ctx,
		fetch.File{Name: p.ID(), SHA256: p.SHA256, Size: p.Size, Sources: s.Sources(ctx, p), Verify: verify})
	if fetch.IsNotFound(err) {
		return "", fmt.Errorf("%w\n  hint: `imgforge lock --update %s` moves to a build that is still published", err, p.Name)
	}
	return path, err
}

// Sources yields the URLs that may have a package, the cheapest to try first. An archive repository's package list
// is large, so the package's file name is tried at its top before the list is read: Fedora's archive is one flat folder.
func (s *Store) Sources(ctx context.Context, p lockfile.Package) fetch.Sources {
	return func(yield func(fetch.Source) bool) {
		own, _ := s.lock.Repository(p.Repository)
		candidates := []fetch.Sources{s.repository(ctx, own).Alternatives(p.URL)}
		if own.BaseURL == "" {
			candidates = append(candidates, s.repository(ctx, own).Seek(p))
		}
		for _, archive := range s.lock.Repositories {
			// Another publisher's archive cannot have the package, and should not be told its name.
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

// repositoryKey identifies an open repository. It includes the context, as the repository is of no use once that ends.
type repositoryKey struct {
	ctx  context.Context
	name string
}

func (s *Store) repository(ctx context.Context, r lockfile.Repository) *rpmrepo.Repository {
	found, _ := s.repositories.LoadOrStore(repositoryKey{ctx, r.Name}, rpmrepo.Open(ctx, s.client, s.os, r))
	return found.(*rpmrepo.Repository)
}
