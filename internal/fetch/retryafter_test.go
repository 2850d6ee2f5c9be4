package fetch

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestRetryAfterIsReadInBothForms(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"20": 20 * time.Second, "Wed, 21 Oct 2015 07:28:30 GMT": 30 * time.Second, "": 0, "-5": 0, "soon": 0,
	} {
		if got := retryAfter(http.Header{"Retry-After": {value}, "Date": {"Wed, 21 Oct 2015 07:28:00 GMT"}}); got != want {
			t.Errorf("%q is %s", value, got)
		}
	}
}

func busyFor(seconds string) func(int, http.ResponseWriter, *http.Request) {
	return func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", seconds)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func TestALongRetryAfterGoesOnToTheNextSource(t *testing.T) {
	busy, gets := serve(t, busyFor("21600"))
	free, _ := serve(t, whole)
	c, file := newClient(t, Options{}), File{Name: "file", SHA256: digestOf(content), Sources: URLs(busy)}
	if _, err := c.File(t.Context(), file); err == nil ||
		!strings.Contains(err.Error(), "a pause of 6h0m0s") || gets.Load() != 1 {
		t.Errorf("after %d requests: %v", gets.Load(), err)
	}
	file.Sources = URLs(busy, free)
	if _, err := c.File(t.Context(), file); err != nil {
		t.Error(err)
	}
}

func TestAPauseCanBeInterrupted(t *testing.T) {
	url, gets := serve(t, busyFor("60"))
	client := &http.Client{Transport: newClient(t, Options{}).Transport()}
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"/another", nil)
	if _, err := client.Do(request); !errors.Is(err, context.DeadlineExceeded) || gets.Load() != 1 {
		t.Errorf("after %d requests: %v", gets.Load(), err)
	}
}
