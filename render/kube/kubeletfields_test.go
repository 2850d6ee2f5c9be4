package kube

import "testing"

func TestEveryKubeletFieldHasAKnownType(t *testing.T) {
	for parent, fields := range kubeletFields {
		for name, field := range fields {
			if field.kind == "" {
				t.Errorf("%q in %q has none", name, parent)
			}
		}
	}
}
