package fetch

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/progress"
)

func TestPrivateAuthority(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { whole(0, w, r) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := newClient(t, Options{}).File(t.Context(), file(server.URL))
	wantError(t, err, false, "IMGFORGE_CA_FILE")

	ca := filepath.Join(t.TempDir(), "ca.pem")
	os.WriteFile(ca, []byte("not PEM"), 0o644)
	_, err = New(Options{CAFile: ca})
	wantError(t, err, true, "no PEM certificate")
	os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644)
	mustGet(t, newClient(t, Options{CAFile: ca}), file(server.URL))
}

func TestOnlyAFileWithADigestMayLeaveTLS(t *testing.T) {
	plain, _ := serve(t, whole)
	server := httptest.NewTLSServer(http.RedirectHandler(plain, http.StatusFound))
	defer server.Close()
	c := newClient(t, Options{})
	c.transport.base.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	_, err := c.Document(t.Context(), Document{Name: "the key", Sources: URLs(server.URL)})
	wantError(t, err, false, "redirects to plain HTTP")
	mustGet(t, c, file(server.URL))
}

func TestLoginStaysWithItsHost(t *testing.T) {
	storage, _ := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the password followed the redirect")
		}
		whole(0, w, r)
	})
	front, _ := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		if name, password, _ := r.BasicAuth(); name != "ops" || password != "s3cret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, strings.Replace(storage, "127.0.0.1", "localhost", 1), http.StatusFound)
	})
	netrc := filepath.Join(t.TempDir(), "netrc")
	_, err := newClient(t, Options{Netrc: netrc}).File(t.Context(), file(front))
	wantError(t, err, false, "401 Unauthorized (logins come from ~/.netrc")
	os.WriteFile(netrc, []byte("machine 127.0.0.1 login ops password s3cret\ndefault login any password one\n"), 0o600)
	mustGet(t, newClient(t, Options{Netrc: netrc}), file(front))
}

const sampleNetrc = "\ufeff# machine x login y\r\nmachine a\r\n  login one\r\n" +
	"  password \"two \\\"words\\\"\"\r\nmacdef init\nmachine m login no\n\n" +
	"machine b account acct login machine password default\n" +
	"machine a login later password later\ndefault login any password any\n"

func TestNetrc(t *testing.T) {
	if got, want := parseNetrc(sampleNetrc),
		(map[string]login{"a": {"one", `two "words"`}, "b": {"machine", "default"}}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzNetrc(f *testing.F) {
	f.Add(sampleNetrc)
	f.Add(`machine "" login " password`)
	f.Fuzz(func(t *testing.T, text string) {
		if logins := parseNetrc(text); len(logins) > strings.Count(strings.ReplaceAll(text, `\`, ""), "machine") {
			t.Errorf("got %q", logins)
		}
	})
}

// screen is written to while the test reads it.
type screen struct {
	sync.Mutex
	bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.Buffer.Write(p)
}

func (s *screen) shows(text string) bool {
	s.Lock()
	defer s.Unlock()
	return strings.Contains(s.String(), text)
}

func TestProgress(t *testing.T) {
	var terminal screen
	url, _ := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		start(w, r, 100<<10)
		for deadline := time.Now().Add(20 * time.Second); !terminal.shows("100 KiB of") && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		w.Write(content[100<<10:])
	})
	ctx := progress.With(t.Context(), progress.NewTerminal(writerOnly{&terminal}))
	if _, err := newClient(t, Options{}).File(ctx, file(url)); err != nil {
		t.Fatal(err)
	}
	if !terminal.shows("the file") || !terminal.shows("100 KiB of 625 KiB") {
		t.Errorf("drew %q", terminal.String())
	}
}

// writerOnly hides the buffer's methods that take no lock.
type writerOnly struct{ io.Writer }
