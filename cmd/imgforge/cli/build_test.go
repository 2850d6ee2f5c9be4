package cli

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// buildProject has a master and a worker, and a home folder of its own.
type buildProject struct {
	t        *testing.T
	dir      string
	home     string
	upstream *upstreamtest.Upstream
}

func newBuildProject(t *testing.T) *buildProject {
	p := &buildProject{t, t.TempDir(), t.TempDir(), upstreamtest.New(t, upstreamtest.Options{})}
	t.Cleanup(p.upstream.Close)
	for key, value := range map[string]string{
		"HOME": p.home, "IMGFORGE_CACHE": p.home + "/cache", "XDG_RUNTIME_DIR": p.home + "/run",
		"XDG_CONFIG_HOME": "", "DOCKER_CONFIG": "", "REGISTRY_AUTH_FILE": "",
	} {
		t.Setenv(key, value)
	}
	p.upstream.WriteKey(p.dir)
	p.cluster("")
	return p
}

func (p *buildProject) cluster(moreOS string) {
	p.write(p.dir+"/cluster.yaml", `version: 1
kubernetes: {version: `+p.upstream.KubernetesVersion+`}
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes:
  - {name: m1, role: master, mac: "52:54:00:00:00:01", address: 192.0.2.11/24}
  - {name: w1, role: worker, mac: "52:54:00:00:01:01"}
`+p.upstream.ClusterYAML()+moreOS)
}

func (p *buildProject) write(file, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644)); err != nil {
		p.t.Fatal(err)
	}
}

// run checks the status and what is printed, on either stream, and returns stdout.
func (p *buildProject) run(status int, line string, want ...string) string {
	p.t.Helper()
	var stdout, stderr strings.Builder
	got := Run(p.t.Context(), append([]string{"-C", p.dir}, strings.Fields(line)...), &stdout, &stderr)
	all := stdout.String() + stderr.String()
	if got != status || strings.Contains(all, "hunter2") {
		p.t.Fatalf("%s: status %d, want %d\n%s", line, got, status, all)
	}
	for _, words := range want {
		if !strings.Contains(all, words) {
			p.t.Errorf("%s: want %q in\n%s", line, words, all)
		}
	}
	return stdout.String()
}

func (p *buildProject) digest(role string, format imagerecord.Format) string {
	record, err := imagerecord.Read(p.dir+"/out", role)
	if err != nil || record.Artifacts[format].Digest == "" {
		p.t.Fatalf("%s has no %s: %v", role, format, err)
	}
	return record.Artifacts[format].Digest
}

func TestBuildCommand(t *testing.T) {
	p := newBuildProject(t)
	p.run(exitUsage, "build --format ocl", `unknown format "ocl"`, "oci")
	p.run(exitInput, "build --role wroker", "wroker", "worker")
	if out := p.run(exitOK, "build"); strings.Count(out, "  built\n") != 2 ||
		!strings.Contains(out, "worker.oci  "+p.digest("worker", imagerecord.OCI)) {
		t.Errorf("the first build printed:\n%s", out)
	}
	var report struct {
		Artifacts []struct {
			Role      string
			Unchanged bool
		}
	}
	if err := json.Unmarshal([]byte(p.run(exitOK, "build --json --offline --role control-plane")), &report); err != nil ||
		fmt.Sprint(report) != "{[{master true}]}" {
		t.Errorf("the second build reported %v, %v", report, err)
	}
	p.write(p.dir+"/out/images/worker.oci/index.json", "")
	p.run(exitOK, "build --offline", "index.json was missing or damaged")
	p.run(exitOK, "build --offline --role worker --format containerfile", "worker.containerfile")

	p.write(p.dir+"/layers/site.yaml", "version: 1\nimages: [registry.example.com/a:1]\n")
	p.write(p.dir+"/profiles/worker.yaml", "version: 1\nlayers: [site]\n")
	p.run(exitInput, "build", "imgforge lock")
	p.write(p.dir+"/profiles/worker.yaml", "version: 1\npayload: download\n")
	p.run(exitOK, "lock")
	p.run(exitOK, "build", "skipping role worker", "unchanged")
	p.run(exitInput, "build --role worker", "has no image")
}

func TestRenderFetchesTheBuiltExtension(t *testing.T) {
	p := newBuildProject(t)
	p.cluster("  extensionURL: http://192.0.2.1/images\npayload: extension\n")
	p.run(exitInput, "render --node w1 --stdout", "imgforge build --role worker --format extension")
	p.run(exitOK, "build", "worker.sysext.raw", "master.sysext.raw")
	p.run(exitOK, "render --node w1 --stdout", "http://192.0.2.1/images/worker.sysext.raw",
		strings.Replace(p.digest("worker", imagerecord.Extension), ":",
			"-", 1), "imgforge-images.service", "/etc/crio/policy.json")
	p.run(exitOK, "render")
	p.write(p.dir+"/layers/site.yaml", "version: 1\nfiles: [{path: /usr/share/a, inline: a}]\n")
	p.write(p.dir+"/profiles/worker.yaml", "version: 1\nlayers: [site]\n")
	p.run(exitOK, "lock")
	p.run(exitInput, "render --node w1 --stdout", "was built before")
}

func TestPushCommand(t *testing.T) {
	p := newBuildProject(t)
	login := &authn.Basic{Username: "ops", Password: "hunter2"}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(true))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != login.Username || password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	logIn := func(file string) {
		p.write(p.home+file,
			fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ops:hunter2"))))
	}
	check := func(reference, role string, referrers int) {
		t.Helper()
		tag, _ := name.NewTag(host + reference)
		image, err := remote.Image(tag, remote.WithAuth(login))
		if err != nil {
			t.Fatal(err)
		}
		digest, _ := image.Digest()
		if err := validate.Image(image); err != nil || digest.String() != p.digest(role, imagerecord.OCI) {
			t.Errorf("%s is %s: %v", reference, digest, err)
		}
		index, err := remote.Referrers(tag.Digest(digest.String()), remote.WithAuth(login),
			remote.WithFilter("artifactType", "application/spdx+json"))
		if err != nil {
			t.Fatal(err)
		}
		if list, _ := index.IndexManifest(); len(list.Manifests) != referrers {
			t.Errorf("%s has %d SBOMs, want %d", reference, len(list.Manifests), referrers)
		}
	}

	p.run(exitUsage, "push", "one destination")
	p.run(exitUsage, "push team/os", "registry's host")
	p.run(exitUsage, "push --offline "+host+"/os", "--offline")
	p.run(exitInput, "push "+host+"/os", "has not been built", "imgforge build")
	p.run(exitOK, "build")
	p.run(exitMachine, "push "+host+"/os", "refused access", "podman login "+host)

	logIn("/.docker/config.json")
	p.run(exitOK, "push "+server.URL+"/os:v1", host+"/os/worker:v1@"+p.digest("worker", imagerecord.OCI)+"\n")
	check("/os/worker:v1", "worker", 0)
	check("/os/master:v1", "master", 0)

	p.write(p.home+"/.docker/config.json", "{}")
	logIn("/run/containers/auth.json")
	p.run(exitOK, "push --json --sbom --role worker "+host+"/exact", `"reference": "`+host+`/exact:latest"`)
	check("/exact", "worker", 1)

	p.write(p.dir+"/out/images/worker.oci/oci-layout", "")
	p.run(exitInput, "push "+host+"/os:v2", "is damaged")
	tag, _ := name.NewTag(host + "/os/master:v2")
	if _, err := remote.Head(tag, remote.WithAuth(login)); err == nil {
		t.Error("a refused push moved a tag")
	}
}
