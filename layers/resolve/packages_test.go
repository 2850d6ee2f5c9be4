package resolve

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

const siteURL = "https://example.com/44/x86_64/"

func siteRepository(trust string) string {
	return "packages: [agent]\nrepositories: [{name: mine, baseurl: 'https://example.com/$releasever/$basearch', " + trust + "}]"
}

var agent = rpmtest.Package{Name: "agent", Files: []rpmtest.File{{Path: "/usr/bin/agent", Mode: 0o755, Content: "x"}}}

func TestPackageSignatures(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.write("layers/site.asc", p.VendorKey.Public())
	p.site(siteRepository("key: site.asc"))
	for _, key := range []*rpmtest.Key{nil, p.OSKey} {
		p.SetRepository(siteURL, key, agent)
		p.refuses("agent-1-1.x86_64")
		p.refuses("sign")
		data, _ := os.ReadFile(p.Path(siteURL + "Packages/agent-1-1.x86_64.rpm"))
		if _, cached := p.client.Lookup(sumOf(data)); cached || data == nil {
			t.Error("a refused package is in the cache")
		}
	}
	p.SetRepository(siteURL, nil, agent)
	p.site(siteRepository("unsigned: true"))
	equal(t, named(p.lock(), "agent").Key, "")

	p.SetRepository(siteURL, p.VendorKey, agent)
	p.site(siteRepository("key: site.asc, fingerprints: [" + p.OSKey.Fingerprint() + "]"))
	p.refuses("does not hold the key " + p.OSKey.Fingerprint())
	p.site(siteRepository("key: site.asc, fingerprints: [" + p.VendorKey.Fingerprint() + "]"))
	lock := p.lock()
	equal(t, named(lock, "agent").Key, p.VendorKey.Fingerprint())
	equal(t, p.notices.String(), "")

	for i := range lock.Keys {
		lock.Keys[i].Armored = string(p.OSKey.Public())
	}
	_, err := p.coldStore(lock).RPM(t.Context(), named(lock, "agent"))
	wantFault(t, err, "is not that key")
}

func TestNewKeyMustBeAcceptedByName(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.site(siteRepository("key: '" + siteURL + "repodata/repomd.xml.key'"))
	p.SetRepository(siteURL, p.VendorKey, agent)
	p.lock()
	next := rpmtest.NewKey(t)
	p.SetRepository(siteURL, next, rpmtest.Package{Name: "agent", Version: "2"})
	p.refuses("accept it with `imgforge lock --update mine`", "agent")
	p.refuses("accept it with `imgforge lock --update mine`", "*")
	if !strings.Contains(p.notices.String(), "now offers the key "+next.Fingerprint()) {
		t.Errorf("the notices are %q", &p.notices)
	}
	repository, _ := p.lock("mine").Repository("mine")
	equal(t, repository.Keys, []string{next.Fingerprint()})
	if !strings.Contains(p.notices.String(), "trusting the key "+next.Fingerprint()) {
		t.Errorf("the notices are %q", &p.notices)
	}
}

func TestOlderBuildFromTheArchive(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.site("packages: [agent]")
	p.SetRepository(p.UpdatesURL(), p.OSKey, rpmtest.Package{Name: "agent", Version: "3", Requires: []string{"glibc >= 3"}},
		rpmtest.Package{Name: "glibc", Version: "3"})
	p.refuses("glibc")
	p.SetRepository(p.ArchiveURL(), p.OSKey, rpmtest.Package{Name: "agent", Version: "2", Requires: []string{"glibc >= 2"}})
	equal(t, named(p.lock(), "agent").URL, p.ArchiveURL()+"Packages/agent-2-1.x86_64.rpm")
}

func TestDroppedPackage(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.site("packages: [agent]")
	p.SetRepository(p.UpdatesURL(), p.OSKey, agent)
	lock := p.lock()
	locked := named(lock, "agent")
	original, _ := os.ReadFile(p.Path(locked.URL))

	p.Publish(locked.URL, append(original[:len(original)-1:len(original)-1], ^original[len(original)-1]))
	_, err := p.coldStore(lock).RPM(t.Context(), locked)
	wantFault(t, err, "not the expected "+locked.SHA256)

	p.Remove(locked.URL)
	_, err = p.coldStore(lock).RPM(t.Context(), locked)
	if !fetch.IsNotFound(err) || !strings.Contains(err.Error(), "lock --update agent") {
		t.Errorf("got %v", err)
	}
	for _, location := range []string{"", "Packages/"} { // as Fedora lays it out, and as its index says
		p.SetRepository(p.ArchiveURL(), p.OSKey, agent)
		p.Remove(p.ArchiveURL() + "Packages")
		p.Publish(p.ArchiveURL()+location+"agent-1-1.x86_64.rpm", original)
		if _, err := p.coldStore(lock).RPM(t.Context(), locked); err != nil {
			t.Errorf("at %q: %v", location, err)
		}
	}
}

func TestMetalink(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.site("packages: [libc++]\n" +
		"repositories: [{name: mine, metalink: 'https://example.com/metalink?repo=$releasever', osKey: true}]")
	const gone, behind = "https://example.com/gone/", "https://example.com/behind/"
	const good, spare = "https://example.com/good/", "https://example.com/spare/"
	p.SetRepository(behind, p.OSKey, rpmtest.Package{Name: "libc++", Version: "0.9"})
	p.SetRepository(good, p.OSKey, rpmtest.Package{Name: "libc++"})
	p.Publish("https://example.com/metalink", rpmtest.Metalink(t, p.Path(good), gone, behind))
	p.refuses("is not the one that its metalink names")
	p.Publish("https://example.com/metalink", rpmtest.Metalink(t, p.Path(good), gone, behind, good))
	lock := p.lock()
	locked := named(lock, "libc++")
	equal(t, locked.URL, good+"Packages/libc%2B%2B-1-1.x86_64.rpm")

	os.Rename(p.Path(good), p.Path(spare))
	p.Publish("https://example.com/metalink", rpmtest.Metalink(t, p.Path(spare), gone, spare))
	if _, err := p.coldStore(lock).RPM(t.Context(), locked); err != nil {
		t.Error(err)
	}
}

func TestBaseURLStandsInForADeadMetalink(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.SetRepository(siteURL, p.OSKey, agent)
	p.site("packages: [agent]\nrepositories: [{name: mine, metalink: 'https://example.com/gone', baseurl: '" +
		p.URL + "/example.com/44/x86_64', osKey: true}]")
	equal(t, named(p.lock(), "agent").Version, "1-1")
}

func TestServerFailureIsNotTheInputsFault(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "node-tools")
	p.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "repomd.xml") {
			return false
		}
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	_, _, err := Lock(t.Context(), p.spec, p.client, Options{})
	if err == nil || isFault(err) || !strings.Contains(err.Error(), "502 Bad Gateway") || lockfile.Exists(p.spec.Dir) {
		t.Errorf("got %v", err)
	}
}

func TestUsersOfAPackage(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.site("packages: [/usr/libexec/agent/run]")
	p.SetRepository(p.UpdatesURL(), p.OSKey,
		rpmtest.Package{Name: "agent", Provides: []string{"group(watchers)"}, Files: []rpmtest.File{
			{Path: "/usr/lib/sysusers.d/agent.conf", Content: "# u no\nu agent - \"The agent\"\nu helper -:agent\ng logs -\n"},
			{Path: "/usr/lib/systemd/user/agent.timer"}, {Path: "/usr/libexec/agent/run",
				Mode: 0o755}, {Path: "/usr/bin/ghost", Mode: 0o755, Ghost: true},
		}})
	equal(t, named(p.lock(), "agent").Brings, lockfile.Contents{
		Programs:  map[string]lockfile.Words{"/usr/libexec/agent": "run"},
		UserUnits: "agent.timer", Users: "agent helper", Groups: "agent logs watchers",
	})
}
