package resolve

import (
	"context"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/rpmrepo"
	"github.com/imgforge/imgforge/layers/lockfile"
)

func (r *resolver) withRelease(url string) string {
	return strings.ReplaceAll(url, layers.ReleaseVer, r.lock.OS.ReleaseVer)
}

// describe returns a repository as the lock records it, but without its keys.
func (r *resolver) describe(d layers.Repository) lockfile.Repository {
	return lockfile.Repository{
		Name: d.Name, BaseURL: r.withRelease(d.BaseURL), Metalink: r.withRelease(d.Metalink),
		KeySource: r.keySource(d), Unsigned: d.Unsigned, Archive: d.Archive,
	}
}

func (r *resolver) open(ctx context.Context, definition layers.Repository) *rpmrepo.Repository {
	if r.repositories[definition.Name] == nil {
		r.repositories[definition.Name] = rpmrepo.Open(ctx, r.client, r.spec.OS, r.describe(definition))
	}
	return r.repositories[definition.Name]
}

// recordRepository adds a repository to the lock if it is used. It adds an archive repository in any case, because
// a later build may have to look there for a package that its own repository has dropped.
func (r *resolver) recordRepository(ctx context.Context, definition layers.Repository, used bool) (err error) {
	repository := r.describe(definition)
	if used {
		if repository.Keys, err = r.repositoryKeys(ctx, definition); err != nil {
			return err
		}
	}
	if used || definition.Archive {
		r.addRepository(repository)
	}
	return nil
}

func (r *resolver) addRepository(repository lockfile.Repository) {
	i := slices.IndexFunc(r.lock.Repositories, func(other lockfile.Repository) bool { return other.Name == repository.Name })
	if i < 0 {
		r.lock.Repositories = append(r.lock.Repositories, repository)
	} else if r.lock.Repositories[i].Keys == nil {
		r.lock.Repositories[i].Keys = repository.Keys
	}
}
