package resolve

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"math/big"
	"os"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func TestManual(t *testing.T) {
	lockPage, err := os.ReadFile("../../docs/reference/lock.md")
	if err != nil {
		t.Fatal(err)
	}
	layersPage, err := os.ReadFile("../../docs/reference/layers.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, host := range (layers.OS{}).UpstreamHosts() {
		if _, mirrors, _ := strings.Cut(string(lockPage), "`mirror` stands in for"); !strings.Contains(mirrors, host) {
			t.Errorf("the list of hosts to mirror lacks %s", host)
		}
	}
	_, example, _ := strings.Cut(string(layersPage), "# layers/tools.yaml\n")
	example, _, _ = strings.Cut(example, "```")

	p := newProject(t, upstreamtest.Options{}, "tools")
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
	for name, content := range map[string][]byte{"tools.yaml": []byte(example),
		"site.asc": p.VendorKey.Public(), "motd": nil, "corp-ca.pem": certificate} {
		p.write("layers/"+name, content)
	}
	tool := upstreamtest.Gzip(upstreamtest.Tar(upstreamtest.Member{Name: "bin/tool"}))
	p.Publish("https://example.com/tool-amd64.tar.gz", tool)
	p.Publish("https://example.com/SHA256SUMS", []byte(sumOf(tool)+"  tool-amd64.tar.gz\n"))
	p.SetRepository("https://example.com/rpm/44/x86_64/", p.VendorKey, agent)
	p.lock()
	equal(t, p.changes[2:7], []string{
		"role worker", "package agent", "package ethtool",
		"download https://example.com/tool-amd64.tar.gz", "image registry.example.com/site/agent:1.4.2",
	})
}
