package boottest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/kube"
)

// apiClient asks one Kubernetes API server, or the endpoint.
type apiClient struct{ http *http.Client }

func newAPIClient(config *tls.Config, dial func(context.Context) (net.Conn, error)) *apiClient {
	return &apiClient{&http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 16, // a handshake is dear under emulation
	}}}
}

// apiError is an answer other than success.
type apiError struct {
	status int
	text   string
}

func (e apiError) Error() string { return fmt.Sprintf("the API answers %d: %s", e.status, e.text) }

func hasStatus(err error, status int) bool {
	answer, ok := errors.AsType[apiError](err)
	return ok && answer.status == status
}

func (c *apiClient) do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+kube.ServerName+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the API does not answer: %w", cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, 64<<20))
	if err == nil && response.StatusCode/100 != 2 {
		err = apiError{response.StatusCode, complaint(data)}
	}
	return data, err
}

// complaint returns a Status's message, or the checks of /readyz that fail.
func complaint(body []byte) string {
	var status struct{ Message string }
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

// get reads one object.
func get[T any](ctx context.Context, c *apiClient, path string) (object T, err error) {
	data, err := c.do(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	return object, err
}

// The parts of the API's objects that the checks read.
type (
	condition struct{ Type, Status, Message string }

	nodeObject struct {
		Metadata struct{ UID string }
		Status   struct {
			NodeInfo   struct{ BootID, KubeletVersion string }
			Conditions []condition
		}
	}

	podObject struct {
		Metadata struct{ UID string }
		Status   struct {
			Phase, PodIP string
			Conditions   []condition
		}
	}
)

// unmet returns nil if the condition is true, and otherwise why it is not.
func unmet(conditions []condition, kind string) error {
	for _, c := range conditions {
		if c.Type == kind && c.Status == "True" {
			return nil
		} else if c.Type == kind {
			return fmt.Errorf("not %s: %s", kind, c.Message)
		}
	}
	return errors.New("not " + kind)
}
