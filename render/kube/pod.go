package kube

import (
	"slices"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// podKeyOrder is the order of the keys within each mapping of a manifest. It must not change: `apply` restarts a
// static pod whose manifest has other bytes. Keys that are not listed, such as labels, come first, sorted.
var podKeyOrder = []string{
	"apiVersion", "kind", "metadata", "spec",
	"name", "namespace", "labels", "annotations",
	"hostNetwork", "priority", "priorityClassName", "securityContext", "containers", "volumes",
	"seccompProfile", "seLinuxOptions",
	"image", "imagePullPolicy", "command", "ports", "resources",
	"startupProbe", "livenessProbe", "readinessProbe", "volumeMounts",
	"containerPort", "protocol",
	"httpGet", "initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold",
	"scheme", "host", "port", "path", "type",
	"mountPath", "readOnly", "hostPath",
}

// marshalPod encodes a pod, or a patch for one, without the fields that are not set.
func marshalPod(pod *corev1.Pod) string {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	var document yaml.Node
	if err == nil {
		err = yaml.Unmarshal([]byte(marshal(fields)), &document)
	}
	if err != nil {
		panic(err) // any pod can be encoded
	}
	arrangeKeys(&document)
	return marshal(&document)
}

// arrangeKeys sorts a tree's keys by podKeyOrder, and removes those that Kubernetes' types write even when unset.
func arrangeKeys(n *yaml.Node) {
	for _, child := range n.Content {
		arrangeKeys(child)
	}
	if n.Kind != yaml.MappingNode {
		return
	}
	pairs := slices.DeleteFunc(slices.Collect(slices.Chunk(n.Content, 2)), func(pair []*yaml.Node) bool {
		key, value := pair[0].Value, pair[1]
		isEmpty := value.Kind == yaml.MappingNode && len(value.Content) == 0
		return isEmpty || value.ShortTag() == "!!null" || key == "port" && value.Value == "0"
	})
	slices.SortStableFunc(pairs, func(a, b []*yaml.Node) int {
		return slices.Index(podKeyOrder, a[0].Value) - slices.Index(podKeyOrder, b[0].Value)
	})
	n.Content = slices.Concat(pairs...)
}
