package certs

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

// registryDirs have a folder for each registry. In that folder, a file's ending says whether it is an authority, a
// client's certificate or a key.
var registryDirs = []string{"/etc/containers/certs.d", "/etc/docker/certs.d"}

// hostSettings are the settings of programs that run on the node itself, so the paths in them are the node's.
var hostSettings = []string{
	"/etc/crio", "/etc/containerd", "/etc/docker", "/etc/containers/policy.json",
	"/etc/containers/containers.conf", "/etc/containers/containers.conf.d",
	"/etc/NetworkManager", "/etc/ostree", "/etc/yum.repos.d", "/etc/chrony.conf", "/etc/chrony.d",
	"/etc/sssd", "/etc/systemd/journal-upload.conf", "/etc/systemd/journal-upload.conf.d",
}

// checkedElsewhere are the folders whose files other rules read.
var checkedElsewhere = []string{"/etc/systemd/system", "/etc/systemd/user", "/etc/containers/systemd",
	"/etc/tmpfiles.d", "/etc/sysconfig", "/etc/kubernetes", "/var/lib/kubelet"}

var (
	credentialPath = regexp.MustCompile(
		`(?:^|[\s"'=]|file://)(/[\w.@+:/-]+\.(?:crt|cer|cert|pem|key|der|p12|pfx))(?:$|[\s"';,\]])`)
	relativePath  = regexp.MustCompile(`["']([\w.-]+\.(?:crt|cer|cert|pem|key))["']`)
	credentialKey = regexp.MustCompile(`(?i)^\s*["']?[\w.-]*(?:cert|crt|key|ca)[\w.-]*["']?\s*[=:\s]`)
)

type mention struct {
	path string
	line int
}

func readMentions(f *model.File) (all []mention) {
	onHost := distro.Under(f.Real, hostSettings...)
	if !onHost && (!distro.Under(f.Real, "/etc") || distro.Under(f.Real, checkedElsewhere...) || f.Mode&0o100 != 0 ||
		path.Ext(f.Real) == ".sh" || path.Ext(f.Real) == ".env") || strings.HasPrefix(f.Text, "#!") {
		return nil
	}
	for number, line := range f.Lines() {
		line, _, _ = strings.Cut(line, "#")
		// CRI-O makes the certificate for its metrics if that is absent.
		if !strings.Contains(line, ".") || strings.HasPrefix(strings.TrimSpace(line), ";") ||
			strings.Contains(line, "metrics_") || !onHost && !credentialKey.MatchString(line) {
			continue
		}
		for _, match := range credentialPath.FindAllStringSubmatch(line, -1) {
			all = append(all, mention{match[1], number})
		}
		if f.Name() == "hosts.toml" {
			for _, match := range relativePath.FindAllStringSubmatch(line, -1) {
				all = append(all, mention{path.Join(f.Dir(), match[1]), number})
			}
		}
	}
	return all
}

// checkNamedFiles finds the credentials that a file of settings names and that nothing writes.
func (s *checker) checkNamedFiles(f *model.File) {
	onHost := distro.Under(f.Real, hostSettings...)
	for _, m := range model.Memo(f, readMentions) {
		// Any other file may be for a container, which has its own paths.
		mayBeMapped := func(other *model.File) bool { return other.Name() == path.Base(m.path) }
		if !onHost && (s.isMounted(f) || slices.ContainsFunc(s.AllFiles(), mayBeMapped) || s.isRead(f)) ||
			kubernetes.MadeByKubernetes(m.path) {
			continue
		}
		s.ReportMissing(s.Exists(m.path),
			model.WarnIf(!onHost, diag.Errorf(f.At(m.line), "certificate-missing",
				"%s names %s, and nothing writes that file, so whatever needs it fails", f.Path, m.path).
				WithHint("add it under `storage.files`, or correct the path")), m.path, f.Path)
	}
}

// isRead reports whether a file is a unit's EnvironmentFile, a static pod or the kubelet's configuration. The paths in
// those are checked with the process that reads them.
func (s *checker) isRead(f *model.File) bool {
	return strings.Contains(f.Text, "apiVersion") || slices.ContainsFunc(s.Units(), func(u *model.Unit) bool {
		return slices.ContainsFunc(u.List("Service", "EnvironmentFile"),
			func(e model.Setting) bool { return strings.TrimPrefix(e.Value, "-") == f.Path })
	})
}

// checkRegistryPair applies the naming rules of a registry's folder.
func (s *checker) checkRegistryPair(f *model.File) {
	if !distro.Under(f.Real, registryDirs...) {
		return
	}
	ending := path.Ext(f.Real)
	stem := strings.TrimSuffix(f.Real, ending)
	if other, paired := map[string]string{".cert": ".key", ".key": ".cert"}[ending]; paired {
		s.ReportMissing(s.Exists(stem+other), diag.Errorf(f.Pos, "certificate-missing",
			"%s needs %s beside it, so every pull from that registry fails", f.Path, stem+other).
			WithHint("a client's certificate ends in .cert and its key in .key; an authority ends in .crt"), stem+other, f.Path)
	} else if ending != ".crt" && materialOf(f).hasCertificate {
		s.Report(diag.Warnf(f.Pos, "no-effect", "%s is ignored: in this folder an authority must end in .crt", f.Path).
			WithHint("rename the file"), f.Path)
	}
}
