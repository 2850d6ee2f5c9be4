package render

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"slices"

	"github.com/coreos/ignition/v2/config/v3_6/types"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/render/redact"
)

// The files by which a config tells whose it is.
const (
	authorityPath      = "/etc/kubernetes/pki/ca.crt"
	serviceAccountPath = "/etc/kubernetes/pki/sa.pub"
	hostKeyPath        = "/etc/ssh/ssh_host_ed25519_key"
)

// fileIn returns the text of a file in an Ignition config, or "" if there is none or it cannot be read.
func fileIn(ign []byte, path string) string {
	quoted := []byte(`"` + path + `"`)
	if !bytes.Contains(ign, quoted) {
		return ""
	}
	// A render writes one entry to a line, which saves decoding megabytes for each node.
	for line := range bytes.Lines(ign) {
		var file types.File
		if bytes.Contains(line, quoted) && json.NewDecoder(bytes.NewReader(line)).Decode(&file) == nil && file.Path == path {
			text, _ := ignition.Data(file.Contents)
			return string(text)
		}
	}
	var config types.Config
	_ = json.Unmarshal(ign, &config) // a damaged config holds what could be read of it
	for _, file := range config.Storage.Files {
		if file.Path == path {
			text, _ := ignition.Data(file.Contents)
			return string(text)
		}
	}
	return ""
}

// owner says which cluster a config in an output folder belongs to.
type owner int

const (
	nobody       owner = iota // it has none of the files that imgforge keeps keys in
	review                    // it was rendered without secrets
	thisCluster               // it has this store's keys
	otherCluster              // it has another store's authority
	unknownHost               // it is not of a Kubernetes node, and this store does not have its host key
)

func ownerOf(name string, ignition []byte, store *secrets.Store) owner {
	if bytes.Contains(ignition, []byte(redact.Mark)) {
		return review
	}
	if store == nil {
		return nobody
	}
	if authorities := certificatesOf([]byte(fileIn(ignition, authorityPath))); len(authorities) > 0 {
		ours := store.Authorities[secrets.CA].Certificate.RawSubjectPublicKeyInfo
		sameKey := slices.ContainsFunc(authorities,
			func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubjectPublicKeyInfo, ours) })
		// Two clusters may be under one authority of the user's own.
		serviceAccounts := fileIn(ignition, serviceAccountPath)
		if sameKey && (serviceAccounts == "" || serviceAccounts == store.ServiceAccountPublicKey) {
			return thisCluster
		}
		return otherCluster
	}
	switch hostKey := fileIn(ignition, hostKeyPath); {
	case hostKey == "":
		return nobody
	case store.HasHostKey(name, hostKey):
		return thisCluster
	}
	return unknownHost
}

// owners returns the owner of each config in the output folder, and fails if one is another cluster's.
// The store is nil for a render without secrets.
func (w *Workspace) owners(ctx context.Context, store *secrets.Store) (map[string]owner, error) {
	e := Folder(w.outDir)
	owners := map[string]owner{}
	example := map[owner]string{}
	for _, name := range e.Nodes() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		data, err := e.Read(name + ".ign")
		if err != nil {
			return nil, err
		}
		owners[name] = ownerOf(name, data, store)
		if example[owners[name]] == "" {
			example[owners[name]] = e.path(name + ".ign")
		}
	}
	foreign := example[otherCluster]
	if foreign == "" && example[thisCluster] == "" {
		foreign = example[unknownHost]
	}
	switch {
	case foreign == "":
		return owners, nil
	case store.IsNew():
		return nil, w.lastCopy(foreign)
	}
	return nil, diag.Errorf(diag.Pos{File: foreign}, "other-cluster",
		"this config is of another cluster than the one in secrets/").
		WithHint("choose another folder with --out; or if that cluster is gone, delete its files").Err()
}

// refuseSecondCluster keeps a new store from being used beside configs or media that hold an earlier one's keys.
func (w *Workspace) refuseSecondCluster(ctx context.Context, store *secrets.Store) error {
	if !store.IsNew() {
		return nil
	}
	if _, err := w.owners(ctx, store); err != nil {
		return err
	}
	media, _ := imagerecord.Media(w.outDir) // `certs check` reports a damaged record
	for _, m := range media {
		if !m.Expires.IsZero() {
			return w.lastCopy(m.Path)
		}
	}
	return nil
}

func (w *Workspace) lastCopy(file string) error {
	return diag.Errorf(diag.Pos{File: file}, "other-cluster",
		"this is of a cluster whose secrets/ is not here, so this folder may hold the last copy of its keys").
		WithHint("restore secrets/ from your backup; to start a new cluster, move %s away or choose another folder with --out",
			w.outDir).Err()
}
