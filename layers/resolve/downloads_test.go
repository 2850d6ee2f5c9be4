package resolve

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func TestStandaloneDownloads(t *testing.T) {
	p := newProject(t, upstreamtest.Options{Arch: "aarch64"}, worker...)
	p.spec.Roles[0].Payload = layers.PayloadDownload
	p.AddKubernetes("1.34.3", "1.34.5")
	lock := p.lock()
	var got []string
	for _, d := range lock.Downloads {
		got = append(got, strings.TrimSpace(d.URL+" "+strings.Join(d.Members, " ")))
	}
	equal(t, got, []string{
		"https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubeadm",
		"https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubectl",
		"https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet",
		"https://github.com/containernetworking/plugins/releases/download/v1.7.1/cni-plugins-linux-arm64-v1.7.1.tgz " +
			"./LICENSE ./bridge ./firewall ./host-local ./loopback ./portmap",
		"https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-arm64.tar.gz crictl",
		"https://storage.googleapis.com/cri-o/artifacts/cri-o.arm64.v1.34.5.tar.gz cri-o/bin/crio cri-o/bin/pinns",
	})
	equal(t, len(lock.Packages), 0)
	if requests := strings.Join(p.Requests(), " "); strings.Contains(requests, "dl.fedoraproject.org") {
		t.Errorf("it read Fedora's repositories: %s", requests)
	}
	p.AddKubernetes("1.34.3", "1.34.6")
	p.lock()
	equal(t, p.changes, nil)
	p.lock("cri-o")
	equal(t, len(p.changes), 2)
}

func TestBadDownloads(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	type member = upstreamtest.Member
	tool := member{Name: "tool", Content: "x"}
	whole := upstreamtest.Gzip(upstreamtest.Tar(tool))
	for _, payload := range []layers.Payload{layers.PayloadImage, layers.PayloadDownload} {
		p.spec.Roles[0].Payload = payload
		for want, archive := range map[string][]byte{
			"climbs out":               upstreamtest.Tar(tool, member{Name: "../../etc/passwd"}),
			"written through the link": upstreamtest.Tar(member{Name: "etc", Link: "/etc"}, member{Name: "etc/passwd"}, tool),
			"link":                     upstreamtest.Tar(member{Name: "tool", Link: "/etc/shadow"}),
			"twice":                    upstreamtest.Tar(tool, tool),
			`no member "tool"`:         upstreamtest.Tar(member{Name: "other"}),
			"not a whole tar":          whole[:len(whole)-20],
		} {
			p.Publish("https://example.com/t.tgz", archive)
			p.site("downloads: [{url: 'https://example.com/t.tgz', sha256: " +
				sumOf(archive) + ", member: tool, path: /usr/bin/tool}]")
			p.refuses(want)
			if _, cached := p.client.Lookup(sumOf(archive)); cached {
				t.Errorf("%s: the archive is in the cache", want)
			}
		}
	}
	p.Publish("https://example.com/t.tgz", whole)
	p.site("downloads: [{url: 'https://example.com/t.tgz', sha256: " + sumOf(nil) + ", path: /usr/bin/tool}]")
	p.refuses("has sha256 " + sumOf(whole) + ", not the expected " + sumOf(nil))
	p.site("downloads: [{url: 'https://example.com/t.tgz', sha256URL: 'https://example.com/t.tgz', path: /usr/bin/tool}]")
	p.refuses("holds no sha256 of t.tgz")
}

var digestLists = map[string]bool{
	"SUM":                            true,
	"\ufeffSUM\r\n":                  true,
	"SUM  renamed\n":                 true,
	"OTHER  a\r\nSUM *dist/tool\r\n": true,
	"SHA256 (a) = OTHER\nSHA256 (tool) = SUM\n": true,
	"OTHER  a\nSUM  tool.sig\n":                 false,
	"SUMSUM  tool\n":                            false,
	"<html>":                                    false,
}

func TestFindDigest(t *testing.T) {
	sum := sumOf([]byte("tool"))
	for list, found := range digestLists {
		got := findDigest(strings.NewReplacer("SUM", strings.ToUpper(sum), "OTHER", sumOf(nil)).Replace(list), "tool")
		if found && got != sum || !found && got != "" {
			t.Errorf("%q: got %q", list, got)
		}
	}
}

func FuzzFindDigest(f *testing.F) {
	for list := range digestLists {
		f.Add(strings.ReplaceAll(list, "SUM", sumOf(nil)))
	}
	f.Fuzz(func(t *testing.T, list string) {
		if got := findDigest(list, "tool"); got != "" && !(fetch.IsSHA256(got) && strings.Contains(strings.ToLower(list), got)) {
			t.Errorf("got %q", got)
		}
	})
}
