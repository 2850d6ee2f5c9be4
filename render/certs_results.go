package render

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coreos/ignition/v2/config/v3_6/types"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/profiles"
)

// renderedExpiries reads the configs in the output folder, which may be older than the store.
func (w *Workspace) renderedExpiries(ctx context.Context, authorities []*x509.Certificate) (all []Expiry, err error) {
	for _, n := range w.Project.All() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		base := filepath.Join(w.outDir, n.Output())
		e := Expiry{Command: "imgforge render --node " + n.Output()}
		e.Kind, e.Holder, e.Name, e.File = KindRendered, n.Output(), "ignition", base+".ign"
		data, err := os.ReadFile(e.File)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		e.NotBefore, e.Expires, err = validityOf(data, authorities)
		if err == nil && n.IsPool() && !e.Expires.IsZero() {
			e.Expires, err = tokenExpiry(base + tokenSuffix)
			e.Token = true
		}
		if err != nil {
			return nil, diag.Errorf(diag.Pos{File: e.File}, "bad-build", "cannot tell when this config expires: %v", err).
				WithHint("run `%s`", e.Command).Err()
		}
		if !e.Expires.IsZero() {
			all = append(all, e)
		}
	}
	return all, nil
}

var (
	kubeconfigCertificate = regexp.MustCompile(`(?m)certificate(?:-authority)?-data: (\S+)`)
	secretExpiration      = regexp.MustCompile(`(?m)^ *expiration: "?([^"\s]+)`)
)

// validityOf returns the time in which all of an Ignition config's certificates of the given
// authorities are valid. It is zero if there is none, as with throwaway secrets.
func validityOf(ign []byte, authorities []*x509.Certificate) (from, until time.Time, err error) {
	var config types.Config
	if json.Unmarshal(ign, &config) != nil {
		return from, until, errors.New("it is damaged")
	}
	for _, file := range config.Storage.Files {
		mayHoldOne := slices.Contains([]string{".crt", ".pem", ".conf"}, filepath.Ext(file.Path))
		if !strings.HasPrefix(file.Path, "/etc/kubernetes/") || !mayHoldOne {
			continue
		}
		contents, embedded := ignition.Data(file.Contents)
		if !embedded {
			continue // a user's file, from a URL
		}
		for _, c := range certificatesOf(contents) {
			ours := func(ca *x509.Certificate) bool {
				return bytes.Equal(c.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo) ||
					bytes.Equal(c.RawIssuer, ca.RawSubject) && c.CheckSignatureFrom(ca) == nil
			}
			endsFirst, startsLast := until.IsZero() || c.NotAfter.Before(until), c.NotBefore.After(from)
			if !endsFirst && !startsLast || !slices.ContainsFunc(authorities, ours) {
				continue
			}
			if endsFirst {
				until = c.NotAfter
			}
			if startsLast {
				from = c.NotBefore
			}
		}
	}
	return from, until, nil
}

// certificatesOf reads a PEM file or a kubeconfig.
func certificatesOf(data []byte) (certificates []*x509.Certificate) {
	for _, match := range kubeconfigCertificate.FindAllSubmatch(data, -1) {
		embedded, _ := base64.StdEncoding.DecodeString(string(match[1])) // what is not base64 holds none
		certificates = append(certificates, certificatesOf(embedded)...)
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, c)
		}
	}
	return certificates
}

// tokenExpiry reads the Secret that is written with a pool's config.
func tokenExpiry(file string) (time.Time, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return time.Time{}, err
	}
	match := secretExpiration.FindSubmatch(data)
	if match == nil {
		return time.Time{}, errors.New(file + " is damaged")
	}
	return time.Parse(time.RFC3339, string(match[1]))
}

func (w *Workspace) mediaExpiries(nodes map[string]*profiles.Node) (all []Expiry, err error) {
	media, err := imagerecord.Media(w.outDir)
	for _, m := range media {
		if m.Expires.IsZero() {
			continue
		}
		holder := m.Node
		if holder == "" {
			holder = m.Role
		}
		n := nodes[holder]
		stored := secrets.Expiry{Kind: KindMedium, Holder: holder, Name: string(m.Format), File: m.Path, Expires: m.Expires}
		all = append(all, Expiry{stored, n != nil && n.IsPool(), n == nil, m.Command})
	}
	return all, err
}
