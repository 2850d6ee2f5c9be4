// Package media makes what a machine boots from: disks, ISOs and PXE sets, which are folders to boot from over the
// network. It needs no root. A disk with a role's image is baked by the OS itself, inside QEMU.
//
// This package is for imgforge's own commands, and may change in any release.
package media

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgforge/imgforge/internal/bash"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/render"
)

// Builder makes a project's media, and all that they are made from.
type Builder struct {
	// Open loads the project, once for each build. The build locks its secrets only while it renders.
	Open func() (*render.Workspace, error)
	// ExtensionURL, if set, is used in place of os.extensionURL.
	ExtensionURL string

	OutDir string
	Client *fetch.Client
	Log    io.Writer // for progress; may be nil
}

// Request names the media to make.
type Request struct {
	Format imagerecord.Format
	// Role or Node chooses the media. With neither, every role that has nodes is built.
	Role, Node string
	// Rejoin makes the node, which must be a master, only ever join a cluster and never form one.
	Rejoin bool
	// Reinstall lets the node's installer erase an installation, once.
	Reinstall Reinstall
	// URL is where machines find a PXE set's folder, or for other media the images folder.
	URL             string
	KernelArguments kargs.List
	// Origin is the image that a baked disk takes its updates from.
	Origin string
	// Platform and Size are for disks.
	Platform string
	Size     int64
	// Dir, if set, is where the media are written, in place of the images folder.
	Dir string
}

// Report is the outcome of a build. After an error, it has what was finished.
type Report struct {
	Images   []build.Result
	Media    []Result
	Warnings diag.List
	Notices  []string
}

// Result is a finished medium.
type Result struct {
	Role      string             `json:"role"`
	Node      string             `json:"node,omitempty"`
	Format    imagerecord.Format `json:"format"`
	Platform  string             `json:"platform,omitempty"`
	Path      string             `json:"path"`
	Digest    string             `json:"digest"`
	Size      int64              `json:"size"`
	Unchanged bool               `json:"unchanged"`
	Expires   time.Time          `json:"expires,omitzero"`
	Installs  bool               `json:"installs,omitempty"` // booting it installs the node
	Script    string             `json:"script,omitempty"`   // the URL at which iPXE starts
	// Fetches maps the URLs that its boot asks for to their files, if the request has a URL.
	Fetches map[string]string `json:"fetches,omitempty"`
	Usage   string            `json:"usage,omitempty"` // how to boot it, unless that is obvious
}

func (r Request) isDisk() bool { return r.Format == imagerecord.QCOW2 || r.Format == imagerecord.Raw }

// Check reports a request that no project could satisfy, in the words of the command line.
func (r Request) Check() error {
	switch {
	case !slices.Contains(imagerecord.MediaFormats, r.Format):
		return fmt.Errorf("%q is not a format of boot media", r.Format)
	case r.Role != "" && r.Node != "":
		return fmt.Errorf("give --role or --node, not both")
	case r.Rejoin && r.Node == "":
		return fmt.Errorf("--rejoin needs --node")
	case !r.isDisk() && (r.Platform != "" || r.Size != 0):
		return fmt.Errorf("--platform and --size are for qcow2 and raw")
	case r.Format == imagerecord.PXE && r.URL == "" && r.KernelArguments != nil:
		return fmt.Errorf("a PXE set has scripts for --karg only with --url; " +
			"`serve` and `export` take --kernel-argument instead")
	case r.isDisk() && r.URL != "" && r.Node == "" && configDrives[r.platform()] == nil:
		return fmt.Errorf("a role's disk has no config for --url; give --node, or set os.extensionURL")
	case r.Size < 0 || r.Size > 64<<40:
		return fmt.Errorf("--size must be under 64 TiB")
	case !slices.Contains(Platforms, r.platform()):
		return fmt.Errorf("unknown platform %q; %s", r.Platform, diag.Suggest(r.Platform, Platforms))
	}
	if r.URL != "" {
		if problems := layers.CheckURL(yamlfile.Text{Value: r.URL}); problems != nil {
			return fmt.Errorf("--url: %s", problems[0].Message)
		}
		if !scriptURL.MatchString(r.URL) || strings.ContainsAny(r.URL, "?$") {
			return fmt.Errorf("--url must be that of a folder, with no query, quote or any of \\ # ; | $")
		}
	}
	if _, err := name.ParseReference(r.origin(), name.StrictValidation); err != nil {
		return fmt.Errorf("--origin must be a whole reference, such as registry.example.com/os/worker:latest")
	}
	if problems, ok := r.KernelArguments.CheckForScript().(diag.List); ok {
		return fmt.Errorf("--karg: %s; %s", problems[0].Message, problems[0].Hint)
	}
	return nil
}

// origin returns the image that updates come from. The default is a name that no registry has, so that no update
// replaces the baked image.
func (r Request) origin() string { return cmp.Or(r.Origin, "imgforge.invalid/image:latest") }

// url returns the URL of a file in the request's folder.
func (r Request) url(file string) string { return strings.TrimRight(r.URL, "/") + "/" + file }

var shellWord = regexp.MustCompile(`^[\w.,:=/+@%-]+$`)

// shellQuote quotes an argument for people to read. Unlike bash.Quote, it leaves console=ttyS0 as it is.
func shellQuote(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return bash.Quote(word)
}

// command returns the command line that makes the request's media for a role, or for a node.
// It is for printing, so it shows no secret, and it never asks for a reinstall.
func (r Request) command(role, node string) string {
	words := []string{"imgforge", "build"}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, shellQuote(value))
		}
	}
	add("--node", node)
	if node == "" {
		add("--role", role)
	}
	add("--format", string(r.Format))
	add("--platform", r.Platform)
	add("--url", r.URL)
	add("--origin", r.Origin)
	if r.Rejoin {
		words = append(words, "--rejoin")
	}
	if r.Size != 0 {
		add("--size", fmt.Sprint(r.Size))
	}
	for _, argument := range r.KernelArguments {
		add("--karg", hideSecret(argument))
	}
	return strings.Join(words, " ")
}
