package render_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

const leakCluster = `version: 1
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes:
  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`

// leakProject is a project that has been rendered, to which a test adds files.
type leakProject struct {
	*testing.T
	dir string
}

func (p leakProject) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p leakProject) read(name string) string {
	data, err := os.ReadFile(filepath.Join(p.dir, name))
	p.must(err)
	return string(data)
}

func (p leakProject) write(name, text string) {
	p.must(os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o755))
	p.must(os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o644))
}

func (p leakProject) link(name, target string) {
	p.must(os.Symlink(target, filepath.Join(p.dir, name)))
}

func (p leakProject) fragment(storage string) {
	p.write("profiles/worker.yaml", "version: 1\nbutane: [../a.bu]\n")
	p.write("a.bu", "variant: fcos\nversion: 1.6.0\nstorage: {"+storage+"}\n")
}

func (p leakProject) embed(local string) {
	p.fragment("files: [{path: /etc/a, mode: 0600, contents: {local: " + local + "}}]")
}

func (p leakProject) embedCopy(text string) {
	p.write("copy", text)
	p.embed("copy")
}

func (p leakProject) tree(local string) { p.fragment("trees: [{path: /etc/a, local: " + local + "}]") }

func (p leakProject) layer(local string) {
	p.write("profiles/worker.yaml", "version: 1\nlayers: [a]\n")
	p.write("layers/a.yaml", "version: 1\nfiles: [{path: /usr/share/a, local: "+local+"}]\n")
}

// secretErrors returns what check, render and build each say against carrying a secret.
func (p leakProject) secretErrors() map[string]string {
	said := map[string]string{}
	for name, run := range map[string]func(*render.Workspace) error{
		"check": func(w *render.Workspace) error {
			findings, _, err := w.Check(p.Context(), render.CheckOptions{})
			return errors.Join(err, findings.Err())
		},
		"render": func(w *render.Workspace) error {
			_, err := w.Render(p.Context(), w.Project.Nodes, render.Inputs{})
			return err
		},
		"build": func(w *render.Workspace) error {
			_, err := w.BuildSpec(p.Context(), []string{"worker"}, render.Inputs{})
			return err
		},
	} {
		w, err := render.Open(p.dir, filepath.Join(p.dir, "out"), time.Now())
		if err == nil {
			err = run(w)
			w.Close()
		}
		said[name] = ""
		findings, isInput := errors.AsType[diag.List](err)
		if !isInput {
			p.must(err)
		}
		for _, f := range findings {
			if f.Rule == "secret-embedded" && f.Severity == diag.Error {
				said[name] += f.Message + "\n"
			}
		}
	}
	return said
}

func newLeakProject(t *testing.T) leakProject {
	p := leakProject{t, nodetest.Project(t,
		map[string]string{"cluster.yaml": leakCluster, "profiles/pool.yaml": "version: 1\nextends: worker\n"})}
	for name, node := range nodetest.Render(t, p.dir) {
		p.write("out/"+name+".ign", string(node.Ignition))
		p.write("out/"+name+".bu", string(node.Butane))
	}
	return p
}

func (p leakProject) tarGz(text string) string {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	p.must(archive.WriteHeader(&tar.Header{Name: "a", Size: int64(len(text))}))
	_, err := archive.Write([]byte(text))
	p.must(errors.Join(err, archive.Close(), zipper.Close()))
	return packed.String()
}

func (p leakProject) zip(text string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	member, err := archive.Create("a")
	p.must(err)
	_, err = member.Write([]byte(text))
	p.must(errors.Join(err, archive.Close()))
	return packed.String()
}

func TestTheClustersKeysReachNoNodeOrImage(t *testing.T) {
	const caKey, encryptionKey = "secrets/cluster/ca.key", "secrets/cluster/encryption.key"
	const inSecrets, inOut, ofCA = "part of secrets/", "part of out/", "the key of the authority ca"
	for name, c := range map[string]struct {
		add  func(p leakProject)
		want string
	}{
		"file":             {func(p leakProject) { p.embed(caKey) }, inSecrets},
		"roundabout path":  {func(p leakProject) { p.embed("pki/../" + caKey) }, inSecrets},
		"tree of secrets":  {func(p leakProject) { p.tree("secrets") }, inSecrets},
		"tree of out":      {func(p leakProject) { p.tree("out") }, inOut},
		"whole project":    {func(p leakProject) { p.tree(".") }, "the whole project"},
		"link to a file":   {func(p leakProject) { p.link("l", caKey); p.embed("l") }, inSecrets},
		"link to a folder": {func(p leakProject) { p.link("l", "out"); p.tree("l") }, inOut},
		"link to the top":  {func(p leakProject) { p.link("l", "."); p.tree("l") }, "the whole project"},
		"linked addons":    {func(p leakProject) { p.link("addons", "out") }, inOut},
		"layer":            {func(p leakProject) { p.layer("../" + encryptionKey) }, inSecrets},
		"copy in a layer": {func(p leakProject) { p.write("layers/k", p.read(encryptionKey)); p.layer("k") },
			"encrypts the cluster's Secrets"},
		"copy":           {func(p leakProject) { p.embedCopy(p.read(caKey)) }, ofCA},
		"copy with CRLF": {func(p leakProject) { p.embedCopy(strings.ReplaceAll(p.read(caKey), "\n", "\r\n")) }, ofCA},
		"copy in a tar":  {func(p leakProject) { p.embedCopy(p.tarGz(p.read(caKey))) }, ofCA},
		"copy in a zip":  {func(p leakProject) { p.embedCopy(p.zip(p.read(caKey))) }, ofCA},
		"another key": {func(p leakProject) { p.embedCopy(p.read("secrets/cluster/sa.key")) },
			"a key from secrets/cluster/sa.key"},
		"another output": {func(p leakProject) { p.write("build/m1.ign", p.read("out/m1.ign")); p.tree("build") },
			"the key of the authority"},
		"pool's config": {func(p leakProject) { p.embedCopy(p.read("out/pool.ign")) }, "the bootstrap token of the role pool"},
		"replaced login": {func(p leakProject) {
			p.embedCopy(p.read("out/w1.bu"))
			p.must(os.Remove(filepath.Join(p.dir, "secrets/nodes/w1.pem")))
		}, "system:node:w1 logs in"},
		"hard link": {func(p leakProject) {
			p.must(os.Link(filepath.Join(p.dir, caKey), filepath.Join(p.dir, "l")))
			p.embed("l")
		}, ofCA},
		"DER": {func(p leakProject) {
			block, _ := pem.Decode([]byte(p.read(caKey)))
			p.embedCopy(string(block.Bytes))
		}, ofCA},
		"pasted in vars": {func(p leakProject) {
			p.write("cluster.yaml", leakCluster+"vars:\n  key: |\n    "+strings.ReplaceAll(p.read(caKey), "\n", "\n    "))
		}, ofCA},
		"Secret in an addon": {func(p leakProject) {
			key := base64.StdEncoding.EncodeToString([]byte(p.read(caKey)))
			p.write("addons/a.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {tls.key: "+key+"}\n")
		}, ofCA},
	} {
		t.Run(name, func(t *testing.T) {
			p := newLeakProject(t)
			c.add(p)
			for command, said := range p.secretErrors() {
				if !strings.Contains(said, c.want) {
					t.Errorf("%s says %q, want %q", command, said, c.want)
				}
			}
		})
	}
}

func TestOtherKeysAndPublicCertificatesMayGoToANode(t *testing.T) {
	p := newLeakProject(t)
	_, key, err := ed25519.GenerateKey(nil)
	p.must(err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	p.must(err)
	p.write("site/secrets/tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	p.write("site/out/ca.crt", p.read("pki/ca.crt"))
	p.tree("site")
	for command, said := range p.secretErrors() {
		if said != "" {
			t.Errorf("%s says %s", command, said)
		}
	}
	if got := nodetest.Render(t, p.dir)["w1"].Text(t, "/etc/a/secrets/tls.key"); got != p.read("site/secrets/tls.key") {
		t.Error("the node lacks the service's own key")
	}
}

func TestAnOwnAuthoritysKeyIsKnownBeforeTheFirstRender(t *testing.T) {
	other := newLeakProject(t)
	p := leakProject{t, nodetest.Project(t, map[string]string{
		"cluster.yaml": leakCluster + "pki: {ca: {certificate: own/ca.crt, key: own/ca.key}}\n",
		"own/ca.crt":   other.read("pki/ca.crt"), "own/ca.key": other.read("secrets/cluster/ca.key"),
	})}
	p.tree("own")
	for command, said := range p.secretErrors() {
		if !strings.Contains(said, "own/ca.key holds the key of the authority ca") {
			t.Errorf("%s says %q", command, said)
		}
	}
}

func TestAReplacedTokenIsStillASecret(t *testing.T) {
	p := newLeakProject(t)
	const file = "secrets/tokens/pool.json"
	p.write(file, strings.Replace(p.read(file), "{", `{"previous": {"id": "abcdef", "secret": "abcdefgh23456777"},`, 1))
	p.embedCopy("abcdef.abcdefgh23456777")
	for command, said := range p.secretErrors() {
		if !strings.Contains(said, "the bootstrap token of the role pool") {
			t.Errorf("%s says %q", command, said)
		}
	}
}

func TestBuildFindsTheSecretsOfAnEncryptedStoreInALayer(t *testing.T) {
	p := newLeakProject(t)
	var token secrets.Token
	p.must(json.Unmarshal([]byte(p.read("secrets/tokens/pool.json")), &token))
	key := p.read("secrets/cluster/encryption.key")
	const ofSecrets, ofPool = "encrypts the cluster's Secrets", "bootstrap token"
	cases := map[string]struct{ text, withKey, without string }{
		"encryption key":      {key, ofSecrets, ofSecrets},
		"with CRLF":           {strings.ReplaceAll(key, "\n", "\r\n"), ofSecrets, ofSecrets},
		"in a tar":            {p.tarGz(key), ofSecrets, ofSecrets},
		"in its config":       {"keys:\n- name: key1\n  secret: " + key, ofSecrets, ofSecrets},
		"token's file":        {p.read("secrets/tokens/pool.json"), ofPool, ofPool},
		"token in a script":   {"kubeadm join --token=" + token.Bearer() + " api:6443\n", ofPool, ofPool},
		"token in a Secret":   {"stringData:\n  token-secret: " + token.Secret + "\n", ofPool, ofPool},
		"pool's config":       {p.read("out/pool.ign"), ofPool, ofPool},
		"private key, packed": {p.zip(p.read("secrets/cluster/sa.key")), "sa.key", "private keys"},
		"another's token":     {"abcdef.abcdefgh23456777\n", "", ofPool},
		"no secret": {p.read("pki/ca.crt") + "PublicKey = " + strings.Repeat("A", 43) + "=\nnet.ipv4.ip_forward=1\n",
			"", ""},
	}
	identity, err := age.GenerateX25519Identity()
	p.must(err)
	recipient, err := secrets.ParseRecipient(identity.Recipient().String())
	p.must(err)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("IMGFORGE_AGE_KEY", identity.String())
	w, err := render.Open(p.dir, filepath.Join(p.dir, "out"), time.Now())
	p.must(err)
	_, err = w.EncryptSecrets(t.Context(), secrets.Change{Add: []secrets.Recipient{recipient}})
	w.Close()
	p.must(err)

	p.layer("k")
	for name, c := range cases {
		p.write("layers/k", c.text)
		for identity, want := range map[string]string{identity.String(): c.withKey, "": c.without} {
			t.Setenv("IMGFORGE_AGE_KEY", identity)
			w, err := render.Open(p.dir, filepath.Join(p.dir, "out"), time.Now())
			p.must(err)
			_, err = w.BuildSpec(t.Context(), []string{"worker"}, render.Inputs{})
			w.Close()
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s, with a key %t: got %v, want %q", name, identity != "", err, want)
			}
		}
	}
}
