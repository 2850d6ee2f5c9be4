package diff

import (
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// The files that hold the labels and the taints with which a kubelet registers its node.
const (
	LabelsFile = kubeletFlags
	TaintsFile = "/etc/kubernetes/kubelet.conf.d/50-imgforge.conf"
)

var labelsFlag = regexp.MustCompile(` ?--node-labels=([^\s"]+)`)

// Labels returns the labels in the text of LabelsFile.
func Labels(text string) map[string]string {
	labels := map[string]string{}
	if found := labelsFlag.FindStringSubmatch(text); found != nil {
		for label := range strings.SplitSeq(found[1], ",") {
			key, value, _ := strings.Cut(label, "=")
			labels[key] = value
		}
	}
	return labels
}

// Taints returns the values of the taints in the text of TaintsFile, by KEY:EFFECT.
func Taints(text string) map[string]string {
	var settings struct{ RegisterWithTaints []corev1.Taint }
	_ = yaml.Unmarshal([]byte(text), &settings) // a damaged file has none
	taints := map[string]string{}
	for _, taint := range settings.RegisterWithTaints {
		taints[taint.Key+":"+string(taint.Effect)] = taint.Value
	}
	return taints
}

// onlyRegistration reports whether a change is to nothing but labels or taints. The kubelet reads those only when it
// registers, so a restart would not bring them to the node.
func onlyRegistration(c Change) bool {
	if c.Action != Changed || c.Before.Digest == c.After.Digest {
		return false
	}
	switch c.Name {
	case LabelsFile:
		return labelsFlag.ReplaceAllString(c.Before.Text, "") == labelsFlag.ReplaceAllString(c.After.Text, "")
	case TaintsFile:
		var old, now map[string]any
		if yaml.Unmarshal([]byte(c.Before.Text), &old) != nil || yaml.Unmarshal([]byte(c.After.Text), &now) != nil {
			return false
		}
		delete(old, "registerWithTaints")
		delete(now, "registerWithTaints")
		return reflect.DeepEqual(old, now)
	}
	return false
}
