package kubeclient

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func serve(t *testing.T, handler http.HandlerFunc) (*Client, *httptest.Server) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return New(server.Listener.Addr().String(), server.Client()), server
}

func TestRequestsArriveAsGiven(t *testing.T) {
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL, r.Header.Get("Content-Type"), body)
	})
	got, err := client.Do(t.Context(), http.MethodPatch, "/api/v1/nodes/w1?dryRun=All", []byte("{}"))
	if want := "PATCH /api/v1/nodes/w1?dryRun=All application/merge-patch+json {}"; err != nil || string(got) != want {
		t.Errorf("%s, %v", got, err)
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	var requests atomic.Int64
	client, server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/readyz":
			w.Header().Set("Retry-After", "1")
			http.Error(w, "[+]ping ok\n[-]etcd failed", http.StatusInternalServerError)
		case "/api/v1/namespaces/default/pods":
			http.Error(w, `{"kind": "Status", "message": "it exists"}`, http.StatusConflict)
		default:
			fmt.Fprint(w, "<html>")
		}
	})
	want := func(err error, text string) {
		t.Helper()
		if err == nil || !strings.HasPrefix(err.Error(), text) ||
			HasStatus(err, http.StatusConflict) != strings.Contains(text, "409") {
			t.Errorf("got %v, want %s", err, text)
		}
	}
	_, err := client.Do(t.Context(), http.MethodGet, "/readyz", nil)
	want(err, "the API answers 500: [-]etcd failed")
	if requests.Load() != 1 {
		t.Errorf("the request was sent %d times", requests.Load())
	}
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a", Namespace: "default"}}
	want(client.CreatePod(t.Context(), pod), "the API answers 409: it exists")
	_, err = client.Nodes(t.Context())
	want(err, "read the API's answer")
	server.Close()
	_, err = client.Node(t.Context(), "w1")
	want(err, "the API does not answer: dial tcp")
}
