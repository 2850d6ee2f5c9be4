package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgforge/imgforge/internal/progress"
)

// dockerHub lists the hosts of Docker Hub, which has no nested repositories.
var dockerHub = []string{"docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"}

// Destination is a repository and a tag.
type Destination struct{ tag name.Tag }

// ParseDestination reads HOST[/PATH][:TAG], with http:// in front for a registry
// without TLS. The host is required, so that nothing is published on Docker Hub
// by mistake. If role is not empty, it is added to the path, or on Docker Hub to the name.
func ParseDestination(text, role string) (Destination, error) {
	var options []name.Option
	text = strings.TrimPrefix(strings.TrimPrefix(text, "docker://"), "https://")
	text, plain := strings.CutPrefix(text, "http://")
	if plain {
		options = append(options, name.Insecure)
	}
	if strings.Contains(text, "@") { // not quoted, as it may hold a password
		return Destination{}, errors.New(
			"a destination takes neither a digest nor credentials; log in with `podman login` or `docker login`")
	}
	host, repository, _ := strings.Cut(strings.TrimSuffix(text, "/"), "/")
	if !strings.ContainsAny(host, ".:") && host != "localhost" {
		return Destination{}, fmt.Errorf("%q does not start with a registry's host, as registry.example.com/os does", text)
	}
	repository, tag, tagged := strings.Cut(repository, ":")
	if !tagged {
		tag = name.DefaultTag
	}
	repository = strings.Trim(repository, "/")
	onHub := slices.Contains(dockerHub, host)
	if onHub && role != "" && strings.Contains(repository, "/") {
		repository += "-" + role
	} else {
		repository = strings.Trim(repository+"/"+role, "/")
	}
	if onHub && strings.Count(repository, "/") != 1 {
		return Destination{}, fmt.Errorf(
			"%q cannot be on Docker Hub, where a repository is an account and one name, as in %s/ACCOUNT/os", text, host)
	}
	if repository == "" {
		return Destination{}, fmt.Errorf("%q names no repository; try %s/os", text, host)
	}
	reference := host + "/" + repository + ":" + tag
	parsed, err := name.NewTag(reference, options...)
	if err != nil || tag == "" {
		return Destination{}, fmt.Errorf("%q is not a repository and tag: a repository is in lower case, "+
			"and a tag has letters, digits, '_', '.' and '-'", reference)
	}
	return Destination{parsed}, nil
}

func (d Destination) String() string { return d.tag.String() }

// Pusher uploads only the blobs that a repository lacks.
type Pusher struct{ options []remote.Option }

// NewPusher returns a pusher that logs in with what keychain has for each registry.
func NewPusher(via http.RoundTripper, keychain authn.Keychain) *Pusher {
	return &Pusher{[]remote.Option{
		remote.WithTransport(via), remote.WithAuthFromKeychain(keychain), remote.WithUserAgent("imgforge")}}
}

// push uploads an image, and reports its progress. Blobs that the repository has count as sent.
func (p *Pusher) push(ctx context.Context, to name.Reference, image v1.Image) error {
	task := progress.Start(ctx, "pushing "+to.Context().RepositoryStr(), 0)
	defer task.Done()
	// The channel has room for the last updates of requests that outlive a failed push.
	updates := make(chan v1.Update, 64)
	pusher, err := remote.NewPusher(append(slices.Clone(p.options), remote.WithProgress(updates))...)
	if err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- pusher.Push(ctx, to, image) }()
	for {
		select {
		case update := <-updates:
			task.Set(update.Complete, update.Total)
		case err := <-ended:
			return err
		}
	}
}

// Image pushes the image of that digest from an OCI layout. The tag moves only
// once every blob has arrived. If sbom is not nil, it is attached as a referrer.
func (p *Pusher) Image(ctx context.Context, dir, digest string, to Destination, sbom []byte) error {
	hash, err := v1.NewHash(digest)
	if err != nil {
		return err
	}
	image, err := layout.Path(dir).Image(hash)
	if err != nil {
		return err
	}
	if err := p.push(ctx, to.tag, image); err != nil {
		return pushError(to, err)
	}
	if sbom == nil {
		return nil
	}
	if err := p.attachSBOM(ctx, image, to, sbom); err != nil {
		return fmt.Errorf("the image is pushed, but not its SBOM: %w", pushError(to, err))
	}
	return nil
}

const sbomType = "application/spdx+json"

func (p *Pusher) attachSBOM(ctx context.Context, image v1.Image, to Destination, sbom []byte) error {
	subject, err := partial.Descriptor(image)
	if err != nil {
		return err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), sbomType)
	artifact, err := mutate.AppendLayers(base, static.NewLayer(sbom, sbomType))
	if err != nil {
		return err
	}
	artifact = mutate.Subject(artifact,
		v1.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size}).(v1.Image)
	digest, err := artifact.Digest()
	if err != nil {
		return err
	}
	return p.push(ctx, to.tag.Digest(digest.String()), artifact)
}

func pushError(to Destination, err error) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok &&
		(refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return fmt.Errorf("push %s: the registry refused access (%d %s); "+
			"log in with `podman login %[4]s` or `docker login %[4]s`, as a user who may write there",
			to, refusal.StatusCode, http.StatusText(refusal.StatusCode), to.tag.RegistryStr())
	}
	return fmt.Errorf("push %s: %w", to, err)
}
