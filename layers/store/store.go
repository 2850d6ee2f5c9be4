// Package store hands out what a lock names, verified, as files in the download cache. Callers must not change
// those files. It also carries them across an air gap in a bundle: one tar file with an index, the lock, and then
// each file under its SHA-256.
package store

import (
	"context"
	"os"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/registry"
)

// Store is safe for concurrent use.
type Store struct {
	client       *fetch.Client
	os           layers.OS
	lock         *lockfile.Lock
	puller       *registry.Puller
	repositories sync.Map // opening → *rpmrepo.Repository
	verified     sync.Map // the sha256 of each RPM whose signature was checked
}

// New returns a store that fetches through the project's mirrors.
func New(client *fetch.Client, spec layers.Spec, lock *lockfile.Lock) *Store {
	return &Store{client: client, os: spec.OS, lock: lock, puller: NewPuller(client, spec)}
}

// NewPuller returns a puller for the project's architecture and mirrors.
func NewPuller(client *fetch.Client, spec layers.Spec) *registry.Puller {
	return &registry.Puller{Client: client, Mirrors: spec.RegistryMirrors, Dir: spec.Dir, Arch: spec.OS.Architecture().GoName()}
}

// Image returns a container image.
func (s *Store) Image(ctx context.Context, image lockfile.Image) (*registry.Image, error) {
	return s.puller.Pull(ctx, image.Reference, registry.Pin{Digest: image.Digest, Manifest: image.Manifest})
}

// Download returns the path of a whole download.
func (s *Store) Download(ctx context.Context, d lockfile.Download) (string, error) {
	return s.client.File(ctx,
		fetch.File{Name: path.Base(d.URL), SHA256: d.SHA256, Size: d.Size, Sources: fetch.URLs(s.os.Mirrored(d.URL))})
}

// Artifact returns the path of one of the release's files, still compressed.
// Its signature is checked before it enters the cache.
func (s *Store) Artifact(ctx context.Context, name string) (string, error) {
	artifact, ok := s.lock.Artifact(name)
	if !ok {
		return "", s.unknownArtifact(name)
	}
	file := fetch.File{Name: path.Base(artifact.URL), SHA256: artifact.SHA256, Sources: fetch.URLs(s.os.Mirrored(artifact.URL))}
	if len(s.lock.OS.Keys) == 0 {
		return s.client.File(ctx, file)
	}
	keys, err := s.keyring(s.lock.OS.Keys...)
	if err != nil {
		return "", err
	}
	signature, err := s.Signature(ctx, artifact)
	if err != nil {
		return "", err
	}
	file.Verify = func(path string) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		sig, err := os.ReadFile(signature)
		if err == nil {
			_, err = keys.VerifyDetached(file.Name, f, sig)
		}
		return err
	}
	return s.client.File(ctx, file)
}

// Signature returns the path of an artifact's detached signature.
func (s *Store) Signature(ctx context.Context, a lockfile.Artifact) (string, error) {
	return s.client.File(ctx,
		fetch.File{Name: path.Base(a.Signature), SHA256: a.SignatureSHA256, Sources: fetch.URLs(s.os.Mirrored(a.Signature))})
}

func (s *Store) unknownArtifact(name string) error {
	var names []string
	for _, a := range s.lock.OS.Artifacts {
		names = append(names, a.Name)
	}
	hint := diag.Suggest(name, names)
	if names == nil {
		hint = "disks and boot files come from a stream: set os.stream beside os.image"
	}
	return diag.Errorf(diag.Pos{File: lockfile.FileName}, "missing-artifact", "the locked release has no %s", name).
		WithHint("%s", hint).Err()
}

func (s *Store) keyring(fingerprints ...string) (keyring rpm.Keyring, err error) {
	for _, fingerprint := range fingerprints {
		locked, _ := s.lock.Key(fingerprint)
		key, err := ParseKey(locked)
		if err != nil {
			return nil, err
		}
		keyring = append(keyring, key)
	}
	return keyring, nil
}

// ParseKey returns a locked key, if it is the one that its fingerprint says.
func ParseKey(locked lockfile.Key) (rpm.Key, error) {
	keys, err := rpm.ParseKeys([]byte(locked.Armored))
	if err != nil || len(keys) != 1 || keys[0].Fingerprint() != locked.Fingerprint {
		return rpm.Key{}, diag.Errorf(diag.Pos{File: lockfile.FileName}, "bad-lock",
			"the key recorded as %s is not that key", locked.Fingerprint).
			WithHint("restore the file from version control, or remove it and run `imgforge lock`").Err()
	}
	return keys[0], nil
}

// Prefetch brings the base and all that the plans name into the cache, in parallel.
func (s *Store) Prefetch(ctx context.Context, plans ...lockfile.Plan) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * fetch.Parallel)
	group.Go(func() error { return discard(s.Base(ctx)) })
	for _, plan := range plans {
		for _, layer := range plan.Layers {
			for _, p := range layer.RPMs {
				group.Go(func() error { return discard(s.RPM(ctx, p)) })
			}
			for _, d := range layer.Fetched {
				group.Go(func() error { return discard(s.Download(ctx, d.Locked)) })
			}
		}
		for _, image := range plan.Images {
			group.Go(func() error { return discard(s.Image(ctx, image)) })
		}
	}
	return group.Wait()
}

func discard[T any](_ T, err error) error { return err }

// Digests returns the sha256 of every file that the lock names, as far as the
// cache can tell.
func Digests(cache *fetch.Cache, lock *lockfile.Lock) map[string]bool {
	digests := map[string]bool{}
	for _, image := range append([]lockfile.Image{lock.OS.Image}, lock.Images...) {
		for _, digest := range registry.Digests(cache, registry.Pin{Digest: image.Digest, Manifest: image.Manifest}) {
			digests[digest] = true
		}
	}
	for _, p := range lock.Packages {
		digests[p.SHA256] = true
	}
	for _, d := range lock.Downloads {
		digests[d.SHA256] = true
	}
	for _, a := range lock.OS.Artifacts {
		digests[a.SHA256], digests[a.SignatureSHA256] = true, true
	}
	delete(digests, "")
	return digests
}
