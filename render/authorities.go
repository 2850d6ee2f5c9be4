package render

import (
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/secrets"
)

// publicAuthorities returns the PEM of each of the cluster's authorities that can be
// known without a secret, by the common name of the one that imgforge would make.
// A render reports those that cannot be read.
func (w *Workspace) publicAuthorities() map[string]string {
	found := map[string]string{}
	byName := map[string]secrets.Authority{"kubernetes": secrets.CA,
		"front-proxy-ca": secrets.FrontProxyCA, "etcd-ca": secrets.EtcdCA}
	for name, authority := range byName {
		data, _ := os.ReadFile(filepath.Join(w.dir, "pki", string(authority)+".crt"))
		if own, brought := w.Project.PKI.Authorities[string(authority)]; brought && data == nil {
			data, _ = w.readOwn(own.Certificate)
		}
		found[name] = string(data)
	}
	return found
}
