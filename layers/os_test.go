package layers

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/yamlfile"
)

func parseOS(t *testing.T, text string) (os OS) {
	if problems := yamlfile.Load("cluster.yaml", []byte(text), &os); len(problems) > 0 {
		t.Fatal(problems)
	}
	return os
}

func TestMirrored(t *testing.T) {
	os := parseOS(t, `
mirror: http://all.example.com/up/
mirrors:
  https://dl.k8s.io/: http://k8s.example.com
  https://dl.k8s.io/release/v1: http://v1.example.com/
  https://rpm.example.com: http://rpm.example.net/site
`)
	for from, want := range map[string]string{
		"https://pkgs.k8s.io/core:/stable:/x":   "http://all.example.com/up/pkgs.k8s.io/core:/stable:/x",
		"https://dl.k8s.io/release/v1/kubelet":  "http://v1.example.com/kubelet",
		"https://dl.k8s.io/release/v12/kubelet": "http://k8s.example.com/release/v12/kubelet",
		"https://rpm.example.com/a?b=c":         "http://rpm.example.net/site/a?b=c",
		"https://rpm.example.com.test/a":        "https://rpm.example.com.test/a",
	} {
		if got := os.Mirrored(from); got != want {
			t.Errorf("%s: got %s, want %s", from, got, want)
		}
	}
}

func TestValidateOS(t *testing.T) {
	for text, want := range map[string]string{
		"{stream: streams/my.json, arch: arm64, release: 44.20260707.3.1}": "",
		"stream: stabel":                         "stable",
		"arch: riscv64":                          "unknown architecture",
		"release: latest":                        "is not a release",
		"mirror: mirror.example.com":             "not an http or https URL",
		"mirror: https://me:hunter2@example.com": "~/.netrc",
		"mirror: https://me:hunter2%@example":    "not an http or https URL",
		"mirrors: {dl.k8s.io: 'http://a'}":       "not an http or https URL",
	} {
		problems := parseOS(t, text).Validate()
		if got := problems.Error(); problems.HasErrors() != (want != "") ||
			!strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
