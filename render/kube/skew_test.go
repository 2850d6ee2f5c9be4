package kube_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/kube"
)

// checkSteps takes steps as "FROM TO", each with a pattern for its error in which * stands for any text, or "" for no error.
func checkSteps(t *testing.T, check func(from, to string) error, steps map[string]string) {
	t.Helper()
	for step, want := range steps {
		from, to, _ := strings.Cut(step, " ")
		err := check(from, to)
		cause, remedy, _ := strings.Cut(want, "*")
		if (err == nil) != (want == "") ||
			err != nil && !(strings.Contains(err.Error(), cause) && strings.Contains(err.Error(), remedy)) {
			t.Errorf("%s: got %v, want %q", step, err, want)
		}
	}
}

func TestKubernetesSteps(t *testing.T) {
	checkSteps(t, kube.CheckKubernetesStep, map[string]string{
		"1.33.4 1.33.4":       "",
		"1.33.4 1.33.1":       "",
		"v1.33.4 1.34.0":      "",
		"1.33.4 v1.34.0-rc.1": "",
		"1.33.4 1.35.0":       "skips 1.34;*a release of 1.34 ",
		"1.32.4 1.36.6":       "skips 1.33 to 1.35;*a release of 1.33 ",
		"1.34.0 1.33.9":       "downgrade*1.34 or 1.35",
		"1.34.0 2.34.0":       "major version",
		"1.34 1.35.0":         `"1.34" is not a version of Kubernetes`,
		"1.34.0 ":             `"" is not a version`,
	})
}

func TestEtcdSteps(t *testing.T) {
	checkSteps(t, kube.CheckEtcdStep, map[string]string{
		"3.5.21-0 v3.5.33": "",
		"3.5.33 3.5.21":    "",
		"3.5.32 3.6.0":     "",
		"v3.6.11 v3.7.1":   "",
		"3.7.0 3.8.0":      "",
		"3.5.21-0 v3.6.14": "only from 3.5.32*etcd 3.5.32 or a later 3.5",
		"3.5.31 3.7.1":     "only from 3.5.32",
		"3.6.5-0 3.7.1":    "only from 3.6.11",
		"3.5.33 3.7.1":     "skips 3.6;*latest etcd 3.6",
		"3.6.14 3.5.33":    "downgrade*etcd 3.6",
		"latest 3.6.14":    `"latest" is not a version of etcd`,
	})
}

func TestVersionOfImage(t *testing.T) {
	for image, want := range map[string]string{
		"example.com/etcd:3.5.21-0":                "3.5.21-0",
		"example.com:5000/etcd:v3.6.14@sha256:abc": "v3.6.14",
		"example.com:5000/etcd@sha256:abc":         "",
		"example.com:5000/etcd":                    "",
		"example.com/etcd:latest":                  "",
	} {
		if got := kube.VersionOfImage(image); got != want {
			t.Errorf("%s has version %q, want %q", image, got, want)
		}
	}
}
