package profiles

import (
	"slices"
	"strings"
)

// IsLabel reports whether a key and a value have the form of a label.
func IsLabel(key, value string) bool { return labelKey.allows(key) && labelValue.allows(value) }

// IsReservedLabel reports whether a kubelet refuses to give its node a label with this key.
func IsReservedLabel(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	within := func(parents ...string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) })
	}
	return prefixed && within("kubernetes.io", "k8s.io") &&
		!within("node.kubernetes.io", "kubelet.kubernetes.io") && !slices.Contains(selfLabels, key)
}
