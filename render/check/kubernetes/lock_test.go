package kubernetes_test

import (
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/checktest"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestAnImageThatTheLockLacks(t *testing.T) {
	dir := nodetest.Project(t, map[string]string{
		"cluster.yaml": "version: 1\nkubernetes: {runtime: containerd}\nbutane: [site.bu]\n", // which a stock system has
		"site.bu":      checktest.Butane("storage:\n  files:\n" + static(pod("", ""))[0]),
	})
	w, err := render.Open(dir, t.TempDir(), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	master := w.Project.Masters[0]
	config, err := w.Preview(t.Context(), master)
	if err != nil {
		t.Fatal(err)
	}
	for locked, want := range map[string]int{"example.org/probe:1": 0, "example.org/probe:0": 1} {
		system := model.Stock()
		system.Preloaded = list(locked)
		findings := check.New(w.Project, time.Now(), kubernetes.Rules).Node(master, system, config)
		if len(findings) != want ||
			want > 0 && (findings[0].Rule != "image-not-preloaded" || !strings.Contains(findings[0].Hint, "imgforge lock")) {
			t.Errorf("with %s in the lock: %v", locked, findings)
		}
	}
}
