// Package rpmrepo reads an RPM repository over HTTP, through the download cache.
package rpmrepo

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro/fcos"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/repodata"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// maxMirrors is how many of a metalink's mirrors are tried.
const maxMirrors = 6

// Repository fetches each piece of metadata at most once. It is safe for
// concurrent use.
type Repository struct {
	lockfile.Repository
	// Packages lists the packages of the project's architecture.
	Packages func() ([]*rpm.Package, error)

	ctx      context.Context
	client   *fetch.Client
	os       layers.OS
	metalink func() (*repodata.Metalink, error)
	index    func() (*repodata.Index, error)
	served   atomic.Pointer[string] // the base URL that gave the index
}

// Open fetches nothing yet. ctx covers all that the repository does later.
func Open(ctx context.Context, client *fetch.Client, system layers.OS, definition lockfile.Repository) *Repository {
	r := &Repository{Repository: definition, ctx: ctx, client: client, os: system}
	r.metalink = sync.OnceValues(r.readMetalink)
	r.index = sync.OnceValues(r.readIndex)
	r.Packages = sync.OnceValues(r.readPackages)
	return r
}

// readMetalink returns nil if the repository has no metalink, or if the user has set a mirror for its base URL.
func (r *Repository) readMetalink() (metalink *repodata.Metalink, err error) {
	if r.Metalink == "" || r.BaseURL != "" && r.os.Mirrored(r.BaseURL) != r.BaseURL {
		return nil, nil
	}
	_, err = r.client.Document(r.ctx, fetch.Document{
		Name: r.Metalink, Sources: fetch.URLs(r.os.Mirrored(r.Metalink)),
		Verify: func(data []byte) (err error) {
			metalink, err = repodata.ParseMetalink(r.Metalink, bytes.NewReader(data))
			return err
		},
	})
	return metalink, err
}

// bases returns upstream's URLs of the repository, best first.
func (r *Repository) bases() (bases []string) {
	if metalink, err := r.metalink(); err == nil && metalink != nil {
		bases = slices.Clone(metalink.Mirrors[:min(len(metalink.Mirrors), maxMirrors)])
	}
	if r.BaseURL != "" && !slices.Contains(bases, r.BaseURL) {
		bases = append(bases, r.BaseURL)
	}
	development := fcos.DevelopmentURL(r.BaseURL)
	if development != "" && !slices.Contains(bases, development) && r.mayAsk(development) {
		bases = append(bases, development)
	}
	// The URLs before the one that served the index have failed once, and could take a whole
	// timeout to fail again. They go last.
	if served := r.served.Load(); served != nil {
		i := slices.Index(bases, *served)
		bases = slices.Concat(bases[i:], bases[:i])
	}
	return bases
}

// mayAsk reports whether address may be asked: a repository that has a mirror is never fetched from upstream.
func (r *Repository) mayAsk(address string) bool {
	return r.os.Mirrored(r.BaseURL) == r.BaseURL || r.os.Mirrored(address) != address
}

// sources yields the places that may have a file of the repository.
func (r *Repository) sources(location string) fetch.Sources {
	addresses := lists.Map(r.bases(), func(base string) string { return r.os.Mirrored(base + location) })
	return fetch.URLs(addresses...)
}

func (r *Repository) readIndex() (index *repodata.Index, err error) {
	metalink, err := r.metalink()
	if err != nil && r.BaseURL == "" {
		return nil, err
	}
	name := "the index of the repository " + r.Name
	_, err = r.client.Document(r.ctx, fetch.Document{
		Name: name + " (" + cmp.Or(r.BaseURL, r.Metalink) + ")",
		Sources: func(yield func(fetch.Source) bool) {
			for _, base := range r.bases() {
				if !yield(fetch.Source{URL: r.os.Mirrored(base + "repodata/repomd.xml")}) {
					r.served.Store(&base)
					return
				}
			}
		},
		Verify: func(data []byte) (err error) {
			if metalink != nil && !metalink.Matches(data) {
				return diag.Errorf(diag.Pos{}, "digest-mismatch", "%s is not the one that its metalink names", name).
					WithHint("its mirrors are out of date or were tampered with; try again later").Err()
			}
			index, err = repodata.ParseIndex(name, bytes.NewReader(data))
			return err
		},
	})
	return index, err
}

// readList fetches one of the lists that the index names, and passes it to parse.
func (r *Repository) readList(kind string, data repodata.Data, parse func(name string, list io.Reader) error) error {
	name := "the " + kind + " list of " + r.Name
	path, err := r.client.File(r.ctx,
		fetch.File{Name: name, Other: Digest(data.Checksum), Size: data.Size, Sources: r.sources(escape(data.Location))})
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// Fedora's lists take seconds to parse. Closing the file cuts that short.
	defer context.AfterFunc(r.ctx, func() { f.Close() })()
	err = parse(name, f)
	return cmp.Or(r.ctx.Err(), err)
}

func (r *Repository) readPackages() (packages []*rpm.Package, err error) {
	index, err := r.index()
	if err != nil {
		return nil, err
	}
	err = r.readList("package", index.Primary, func(name string, list io.Reader) (err error) {
		packages, err = repodata.ReadPrimary(name, list, r.os.Architecture().String())
		return err
	})
	return packages, err
}

// FindFiles maps each of paths to the checksums of the packages that hold it.
func (r *Repository) FindFiles(paths []string) (found map[string][]string, err error) {
	index, err := r.index()
	if err != nil || index.Filelists.Location == "" {
		return nil, err
	}
	err = r.readList("file", index.Filelists, func(name string, list io.Reader) (err error) {
		found, err = repodata.FindFiles(name, list, paths)
		return err
	})
	return found, err
}

// URL returns the address to record for one of Packages. With a baseurl it is the
// same wherever the lock is made.
func (r *Repository) URL(p *rpm.Package) string {
	base := r.BaseURL
	if strings.HasPrefix(p.Base, "http") {
		base = strings.TrimRight(p.Base, "/") + "/"
	} else if bases := r.bases(); base == "" && len(bases) > 0 {
		base = bases[0]
	}
	return base + escape(p.Location)
}

// Alternatives yields the places that may have the package that was locked at address: the
// metalink's mirrors and the address itself. It fetches the metalink if it has not yet.
func (r *Repository) Alternatives(address string) fetch.Sources {
	if location, ok := strings.CutPrefix(address, r.BaseURL); ok && r.BaseURL != "" {
		return r.sources(location)
	}
	return fetch.URLs(r.os.Mirrored(address))
}

// Seek yields the places where the repository lists a locked package now.
func (r *Repository) Seek(locked lockfile.Package) fetch.Sources {
	return func(yield func(fetch.Source) bool) {
		// A repository that cannot be read has nothing to offer; the download's own
		// error names the places that were tried.
		packages, _ := r.Packages()
		for _, p := range packages {
			if p.Name == locked.Name && p.Arch == locked.Arch && p.EVR.String() == locked.Version {
				r.sources(escape(p.Location))(yield)
				return
			}
		}
	}
}

// escape turns a location, which is a file's path, into a part of a URL. Object
// stores read a bare plus as a space.
func escape(location string) string {
	return strings.ReplaceAll((&url.URL{Path: location}).EscapedPath(), "+", "%2B")
}

// Digest returns a repository's checksum as fetch takes it. A weak kind gives a
// digest that fetch refuses.
func Digest(c rpm.Checksum) fetch.Digest {
	kinds := map[string]crypto.Hash{"sha224": crypto.SHA224,
		"sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512}
	return fetch.Digest{Hash: kinds[c.Type], Hex: c.Hex}
}
