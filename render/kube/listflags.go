package kube

import (
	"slices"
	"strings"
)

// listFlags are the built-in flags whose values are lists.
var listFlags = []string{
	"authorization-mode", "controllers", "enable-admission-plugins", "feature-gates", "requestheader-allowed-names",
	"requestheader-extra-headers-prefix", "requestheader-group-headers", "requestheader-username-headers",
}

// mergeList adds to the user's value of a list flag the built-in items that it does not mention. For `controllers` they come
// last, because the first match counts and each controller has two names. For other flags they come first, so that a webhook
// does not overrule the Node and RBAC authorizers unless the user asks for that.
func mergeList(flag, builtIn, user string) string {
	own := splitList(user)
	kept := without(splitList(builtIn), own)
	if flag == "controllers" {
		return strings.Join(slices.Concat(own, kept), ",")
	}
	return strings.Join(slices.Concat(kept, own), ",")
}

// itemName is what a list's item is about: the gate of Gate=false, or the controller of -controller.
func itemName(item string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(item, "-"), "=")
	return strings.TrimSpace(name)
}

func splitList(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// without returns the items whose itemName none of the others has.
func without(items, others []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return itemName(other) == itemName(item) })
	})
}
