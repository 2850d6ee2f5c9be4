// Package kubeclient is imgforge's client of the Kubernetes API. It uses only client-go's
// rest package and the core/v1 types, as the typed clients would link every API group.
package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Client sends requests to one API server, or to the cluster's endpoint.
// It sends each request once: the caller decides whether to try again.
type Client struct{ rest *rest.RESTClient }

// New returns a client of server, which is a host and an optional port. The HTTP client holds the credentials.
func New(server string, client *http.Client) *Client {
	restClient, err := rest.NewRESTClient(&url.URL{Scheme: "https", Host: server}, "", rest.ClientContentConfig{}, nil, client)
	if err != nil {
		panic(err) // it only stores its arguments
	}
	return &Client{restClient}
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.rest.Client.CloseIdleConnections() }

// StatusError is an answer other than success.
type StatusError struct {
	Code    int // the HTTP status
	Message string
}

func (e StatusError) Error() string { return fmt.Sprintf("the API answers %d: %s", e.Code, e.Message) }

// HasStatus reports whether the API answered a request with this HTTP status.
func HasStatus(err error, code int) bool {
	answer, ok := errors.AsType[StatusError](err)
	return ok && answer.Code == code
}

// Do sends a request for a path, which may have a query, and returns the answer's body.
// The request's body is JSON, and for PATCH a merge patch.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	contentType := runtime.ContentTypeJSON
	if method == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	request := c.rest.Verb(method).RequestURI(path).SetHeader("Content-Type", contentType).Body(body).MaxRetries(0)
	data, err := request.DoRaw(logr.NewContext(ctx, logr.Discard())) // client-go would log to the user's terminal
	if err == nil {
		return data, nil
	}
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return data, StatusError{int(answer.Status().Code), failureMessage(data)}
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return nil, fmt.Errorf("the API does not answer: %w", err)
}

// failureMessage returns the message of a Status object, or the checks of /readyz that fail.
func failureMessage(body []byte) string {
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Message != "" {
		return status.Message
	}
	var failing []string
	for line := range strings.Lines(string(body)) {
		if !strings.HasPrefix(line, "[+]") {
			failing = append(failing, strings.TrimSpace(line))
		}
	}
	return strings.Join(failing, "; ")
}

func get[T any](ctx context.Context, c *Client, path string) (object T, err error) {
	data, err := c.Do(ctx, http.MethodGet, path, nil)
	if err != nil {
		return object, err
	}
	if err := json.Unmarshal(data, &object); err != nil {
		return object, fmt.Errorf("read the API's answer: %w", err)
	}
	return object, nil
}

// Node returns one node.
func (c *Client) Node(ctx context.Context, name string) (corev1.Node, error) {
	return get[corev1.Node](ctx, c, "/api/v1/nodes/"+url.PathEscape(name))
}

// Nodes returns all nodes from the API server's cache, which may lag a little behind etcd.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	list, err := get[corev1.NodeList](ctx, c, "/api/v1/nodes?resourceVersion=0")
	return list.Items, err
}

func podsPath(namespace string) string {
	return "/api/v1/namespaces/" + url.PathEscape(namespace) + "/pods"
}

// Pod returns one pod.
func (c *Client) Pod(ctx context.Context, namespace, name string) (corev1.Pod, error) {
	return get[corev1.Pod](ctx, c, podsPath(namespace)+"/"+url.PathEscape(name))
}

// CreatePod creates a pod in the namespace that it names.
func (c *Client) CreatePod(ctx context.Context, pod corev1.Pod) error {
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	body, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	_, err = c.Do(ctx, http.MethodPost, podsPath(pod.Namespace), body)
	return err
}

// DeletePod asks for a pod's deletion, and does not wait for it.
func (c *Client) DeletePod(ctx context.Context, namespace, name string) error {
	_, err := c.Do(ctx, http.MethodDelete, podsPath(namespace)+"/"+url.PathEscape(name), nil)
	return err
}
