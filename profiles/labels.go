package profiles

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

const (
	// A kubelet may not give itself a role label, but may give itself one under
	// roleClaimPrefix. The masters then add the matching role label.
	roleLabelPrefix = "node-role.kubernetes.io/"
	roleClaimPrefix = "role.node.kubernetes.io/"

	controlPlaneTaint = roleLabelPrefix + "control-plane:NoSchedule"
	excludeFromLB     = "node.kubernetes.io/exclude-from-external-load-balancers"
)

const labelName = `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?`

var (
	labelKey = syntax{regexp.MustCompile(`^(` + dnsLabel + `(\.` + dnsLabel + `)*/)?` + labelName + `$`),
		317, "write [domain/]name, with at most 63 letters, digits, hyphens, dots and underscores in the name"}
	labelValue = syntax{regexp.MustCompile(`^(` + labelName + `)?$`), 63,
		"use at most 63 letters, digits, hyphens, dots and underscores, with a letter or digit at each end"}
)

// selfLabels are the labels in Kubernetes' own domains that a kubelet may still set. It may also set any label under
// node.kubernetes.io and kubelet.kubernetes.io.
var selfLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
	"topology.kubernetes.io/zone", "topology.kubernetes.io/region",
	"beta.kubernetes.io/os", "beta.kubernetes.io/arch", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region",
}

// IsLabel reports whether a key and a value have the form of a label.
func IsLabel(key, value string) bool { return labelKey.allows(key) && labelValue.allows(value) }

// IsReservedLabel reports whether a kubelet refuses to give its node a label with this key.
func IsReservedLabel(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return prefixed && (under("kubernetes.io") || under("k8s.io")) &&
		!under("node.kubernetes.io") && !under("kubelet.kubernetes.io") && !slices.Contains(selfLabels, key)
}

func (l *loader) labelKey(t Text) {
	if !l.matches(t, labelKey, "label") {
		return
	}
	switch domain, name, prefixed := strings.Cut(t.Value, "/"); {
	case !prefixed:
	case domain+"/" == roleClaimPrefix:
		l.errorf(t.Pos, "reserved-label", "write "+roleLabelPrefix+name, "imgforge sets the labels under %s", domain)
	case domain+"/" == roleLabelPrefix:
		if canonicalRole(name) == masterRole {
			l.errorf(t.Pos, "reserved-label", "remove it: masters get their role label by themselves",
				"a node may not claim %s", t.Value)
		}
	case IsReservedLabel(t.Value):
		l.errorf(t.Pos, "reserved-label", "use a domain of your own, or set it with kubectl",
			"the kubelet refuses to start with the label %s", t.Value)
	}
}

// labels turns n.Labels and n.Taints into the labels and taints with which the node's kubelet registers.
func (l *loader) labels(p *Project, n *Node) {
	labels := make(map[string]Text, len(n.Labels)+2)
	for key, t := range n.Labels {
		if l.expand(n, &t) {
			l.matches(t, labelValue, "label value")
		}
		if role, ok := strings.CutPrefix(key, roleLabelPrefix); ok {
			key = roleClaimPrefix + role
		}
		labels[key] = t
	}
	if n.Role.Name != masterRole {
		labels[roleClaimPrefix+n.Role.Name] = Text{}
	}
	if n.Role.Master && !p.Kubernetes.SchedulableMasters {
		at := p.Kubernetes.File.SchedulableMasters.Pos
		labels[excludeFromLB] = Text{Pos: at}
		n.Taints = slices.Concat([]Text{{Value: controlPlaneTaint, Pos: at}}, n.Taints)
	}
	n.Labels = labels
}

// WithRoleLabels returns a kubelet's labels, and the role label that the masters add for each role that they claim.
func WithRoleLabels(claims map[string]string) map[string]string {
	labels := maps.Clone(claims)
	for key, value := range claims {
		if role, ok := strings.CutPrefix(key, roleClaimPrefix); ok && canonicalRole(role) != masterRole {
			labels[roleLabelPrefix+role] = value
		}
	}
	return labels
}

// IsBuiltIn reports whether imgforge itself gives the nodes of a role a label, or a taint with this KEY:EFFECT.
func IsBuiltIn(role, key string) bool {
	return slices.Contains([]string{roleClaimPrefix + role, roleLabelPrefix + role, excludeFromLB, controlPlaneTaint}, key)
}

// Taint is a node's taint.
type Taint struct {
	Key    string `yaml:"key"`
	Value  string `yaml:"value,omitempty"`
	Effect string `yaml:"effect"`
}

func parseTaint(text string) (t Taint) {
	text, t.Effect, _ = strings.Cut(text, ":")
	t.Key, t.Value, _ = strings.Cut(text, "=")
	return t
}

func (l *loader) taint(t Text) bool {
	taint := parseTaint(t.Value)
	effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	if !slices.Contains(effects, taint.Effect) {
		l.errorf(t.Pos, "bad-value", "write key[=value]:Effect; "+diag.Suggest(taint.Effect, effects),
			"the taint %.80q has no valid effect", t.Value)
		return false
	}
	return l.matches(Text{Value: taint.Key, Pos: t.Pos}, labelKey, "taint key") &&
		l.matches(Text{Value: taint.Value, Pos: t.Pos}, labelValue, "taint value")
}

// ParsedTaints returns the node's taints. The API refuses two with the same key and effect, so the later one wins.
func (n *Node) ParsedTaints() (taints []Taint) {
	for _, t := range n.Taints {
		taint := parseTaint(t.Value)
		taints = slices.DeleteFunc(taints, func(old Taint) bool { return old.Key == taint.Key && old.Effect == taint.Effect })
		taints = append(taints, taint)
	}
	return taints
}
