package push

import (
	"strings"
	"testing"
)

func TestParseDestination(t *testing.T) {
	for _, tc := range []struct{ text, role, want string }{
		{"registry.example.com/os", "", "registry.example.com/os:latest"},
		{"registry.example.com/os/:v1", "worker", "registry.example.com/os/worker:v1"},
		{"registry.example.com/os:v1", "worker", "registry.example.com/os/worker:v1"},
		{"http://localhost:5000", "worker", "localhost:5000/worker:latest"},
		{"docker://registry.example.com:8443/os/", "worker", "registry.example.com:8443/os/worker:latest"},
	} {
		if got, err := ParseDestination(tc.text, tc.role); err != nil || got.String() != tc.want {
			t.Errorf("%s: got %v, %v", tc.text, got, err)
		}
	}
	for text, want := range map[string]string{
		"team/os":                           "does not start with a registry's host",
		"registry.example.com":              "names no repository",
		"registry.example.com/OS":           "lower case",
		"registry.example.com/os:":          "not a repository and tag",
		"me:hunter2@registry.example.com/o": "neither a digest nor credentials",
	} {
		if _, err := ParseDestination(text, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
