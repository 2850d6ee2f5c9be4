package support

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/render/redact"
)

// maxList is the size at which no more pages of a list are fetched.
const maxList = 16 << 20

// addObjects adds the cluster's Nodes, Pods and Events, and reports whether the API answered.
// Secrets and ConfigMaps are never asked for.
func (a *archive) addObjects(ctx context.Context, api *kubeclient.Client) (added bool) {
	version, err := api.Do(ctx, http.MethodGet, "/version", nil)
	if err != nil {
		a.notef("the cluster's objects are left out: %s", cluster.Reason(err))
		return false
	}
	a.add("cluster/version.json", string(version))
	for _, resource := range []string{"nodes", "pods", "events"} {
		name := "cluster/" + resource + ".yaml"
		text, whole, err := list(ctx, api, resource)
		if err != nil {
			a.notef("%s is not complete: %s", name, cluster.Reason(err))
		} else if !whole {
			a.notef("%s is not complete: there are too many %s", name, resource)
		}
		a.add(name, text)
	}
	return true
}

// list returns a YAML document for each object of a resource. After an error, it returns those that it has.
func list(ctx context.Context, api *kubeclient.Client, resource string) (text string, whole bool, err error) {
	var out strings.Builder
	for next := ""; out.Len() < maxList; {
		var page struct {
			Metadata struct{ Continue string }
			Items    []map[string]any
		}
		data, err := api.Do(ctx, http.MethodGet, "/api/v1/"+resource+"?limit=250&continue="+url.QueryEscape(next), nil)
		if err == nil {
			err = json.Unmarshal(data, &page)
		}
		if err != nil {
			return out.String(), false, err
		}
		for _, object := range page.Items {
			metadata, _ := object["metadata"].(map[string]any)
			delete(metadata, "managedFields")
			hideFields(object, metadata["namespace"] == "kube-system")
			document, err := yaml.Marshal(object)
			if err != nil {
				return out.String(), false, err
			}
			out.WriteString("---\n" + string(document))
		}
		next = page.Metadata.Continue
		if next == "" {
			return out.String(), true, nil
		}
	}
	return out.String(), false, nil
}

// hideFields hides the fields in which people put secrets, whatever they hold. The command lines of the system's own pods
// stay, because they are the control plane's settings.
func hideFields(value any, system bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			hideFields(item, system)
		}
	case map[string]any:
		for key, field := range value {
			switch key {
			case "env", "httpHeaders":
				hideValues(field)
			case "annotations":
				hideAnnotations(field)
			case "options", "volumeAttributes": // of volumes' drivers
				value[key] = redact.Hidden
			case "terminated": // its message may be the end of the container's log
				if state, _ := field.(map[string]any); !system && state["message"] != nil {
					state["message"] = redact.Hidden
				}
			case "message":
				if !system && value["reason"] == "Unhealthy" { // an Event with the output of a probe
					value[key] = redact.Hidden
				}
			case "command", "args":
				if !system {
					value[key] = redact.Hidden
				}
			default:
				hideFields(field, system)
			}
		}
	}
}

// hideValues takes a list of names with their values, and leaves the names.
func hideValues(field any) {
	items, _ := field.([]any)
	for _, item := range items {
		if pair, _ := item.(map[string]any); pair["value"] != nil {
			pair["value"] = redact.Hidden
		}
	}
}

// hideAnnotations leaves only Kubernetes' own. Tools such as kubectl keep a copy of the whole object in theirs.
func hideAnnotations(field any) {
	annotations, _ := field.(map[string]any)
	for key := range annotations {
		domain, _, _ := strings.Cut(key, "/")
		if domain == "kubectl.kubernetes.io" || !strings.HasSuffix("."+domain, ".kubernetes.io") {
			annotations[key] = redact.Hidden
		}
	}
}
