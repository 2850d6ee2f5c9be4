package cli

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// mirroredProject is a lone master that locks against a loopback upstream.
type mirroredProject struct {
	*upstreamtest.Upstream
	t   *testing.T
	dir string
}

func newMirroredProject(t *testing.T) *mirroredProject {
	u := upstreamtest.New(t, upstreamtest.Options{})
	t.Cleanup(u.Close)
	p := &mirroredProject{Upstream: u, t: t}
	p.moveToNewMachine()
	return p
}

// moveToNewMachine starts again with an empty cache, and no lock.
func (p *mirroredProject) moveToNewMachine() {
	p.dir = p.t.TempDir()
	p.t.Setenv("IMGFORGE_CACHE", p.t.TempDir())
	p.WriteKey(p.dir)
	p.write("cluster.yaml",
		"version: 1\nkubernetes: {version: 1.34.3}\nnodes: [{name: m1, role: master, address: 192.0.2.11/24}]\n"+p.ClusterYAML())
}

func (p *mirroredProject) write(name, text string) {
	os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o755)
	if err := os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

// run wants that status, and each pattern somewhere in stdout or stderr.
func (p *mirroredProject) run(line string, status int, patterns ...string) (stdout []byte) {
	p.t.Helper()
	var out, errs bytes.Buffer
	if got := Run(p.t.Context(), append([]string{"-C", p.dir}, strings.Fields(line)...), &out, &errs); got != status {
		p.t.Fatalf("%s: status %d, want %d\n%s%s", line, got, status, &out, &errs)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out.String() + errs.String()) {
			p.t.Errorf("%s: no %s in\n%s%s", line, pattern, &out, &errs)
		}
	}
	return out.Bytes()
}

func TestLockCommand(t *testing.T) {
	p := newMirroredProject(t)
	p.run("lock --offline", exitInput, `stable.json is not in the cache`)
	p.run("lock", exitOK, `\+ package +kubelet 1\.34\.3-`, `\+ image +registry\.k8s\.io/pause:\S+ sha256:[0-9a-f]{12}\n`,
		"trusting the key "+p.VendorKey.Fingerprint(), "now holds: 1 role, 14 packages")
	p.run("lock --offline", exitOK, `^imgforge.lock is up to date`)

	p.AddKubernetes("1.34.3", "1.34.4")
	p.AddRelease("44.20260801.3.0", p.Base)
	p.run("lock --update cri-o", exitOK, `^~ package +cri-o 1\.34\.3-\S+ -> 1\.34\.4-\S+\nimgforge.lock now holds`)
	var report lockReport
	if err := json.Unmarshal(p.run("lock --update --json", exitOK), &report); err != nil || len(report.Changes) != 1 ||
		report.Changes[0] != (lockfile.Change{Kind: "os", Name: "release",
			From: upstreamtest.FirstRelease, To: "44.20260801.3.0"}) {
		t.Errorf("got %+v, %v", report, err)
	}
	p.run("lock --update=kublet", exitInput, `did you mean .kubelet`)
	p.run("lock worker", exitUsage, `--role`)
	p.run("lock --role nosuch", exitInput, `nosuch`)

	p.write("profiles/lb.yaml", "version: 1\nlayers: [keepalived]\n")
	p.run("lock --role lb", exitOK, `\+ role +lb\n`, `\+ package +keepalived`)
	p.run("lock", exitOK, `is up to date: 2 roles`)
	os.Remove(filepath.Join(p.dir, "profiles/lb.yaml"))
	p.run("lock", exitOK, `- role +lb\n`, `- package +keepalived`)

	p.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return true
	})
	p.run("lock --update", exitMachine, `cannot fetch https://builds\S+/stable.json\n  http://127\S+: 407`)
}

func TestDownloadPayloadNeedsOnlyALock(t *testing.T) {
	p := newMirroredProject(t)
	p.write("profiles/master.yaml", "version: 1\npayload: download\n")
	p.run("render --node m1 --stdout", exitInput, "run `imgforge lock`")
	p.run("lock", exitOK, `0 packages, 6 downloads`)
	p.run("render --node m1 --stdout", exitOK,
		p.URL+`/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet`, `imgforge-unpack.service`)
}

func TestBundleAndCacheCommands(t *testing.T) {
	p := newMirroredProject(t)
	file := filepath.Join(t.TempDir(), "lab.tar")
	var all, created, loaded bundleReport
	json.Unmarshal(p.run("bundle create --json", exitOK, "locking first", `out/bundle.tar`), &all)
	json.Unmarshal(p.run("bundle create --json --media pxe,qcow2 "+file, exitOK), &created)
	if all.Files-created.Files != 6 { // an ISO and two raw disks, with their signatures
		t.Errorf("all media make %d files, and two kinds %d", all.Files, created.Files)
	}
	p.run("bundle create --media isos", exitUsage, "iso")
	p.run("bundle create "+p.dir, exitUsage, "not a regular file")
	p.run("bundle", exitUsage, "subcommand")

	p.moveToNewMachine()
	p.Requests()
	data, _ := os.ReadFile(file)
	p.write("cut.tar", string(data[:len(data)/2]))
	p.run("bundle load "+filepath.Join(p.dir, "cut.tar"), exitInput, "cut short")
	p.run("bundle load absent.tar", exitInput, "no such bundle")
	p.run("bundle load "+p.dir, exitInput, "no such bundle")
	if lockfile.Exists(p.dir) {
		t.Error("a bad bundle left its lock")
	}
	json.Unmarshal(p.run("bundle load --json "+file, exitOK), &loaded)
	if loaded.BundleSummary != created.BundleSummary || loaded.Lock != "written" {
		t.Errorf("created %+v, loaded %+v", created, loaded)
	}
	p.run("--offline build --role master --format oci", exitOK)
	p.run("cache prune --days 0", exitOK, `removed 0 files`)
	p.run("cache prune --all --dry-run", exitOK, `would remove \d\d files`)
	p.run("--offline build --role master --format extension", exitOK)
	p.run("cache prune --all", exitOK, `leaving 0 files`)
	p.run("--offline bundle create", exitInput, `\[offline\]`)
	if requests := p.Requests(); requests != nil {
		t.Errorf("beyond the air gap it asked for %v", requests)
	}

	p.write(lockfile.FileName, "mine")
	p.run("bundle load "+file, exitOK, `warning: the bundle was made from another lock`)
	p.run("lock", exitInput, `imgforge.lock:1:1`)
	p.run("bundle load --replace-lock "+file, exitOK, "wrote the bundle's lock")
	p.run("lock --offline", exitOK, "is up to date")
}
