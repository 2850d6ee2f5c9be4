package fetch

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

var content = bytes.Repeat([]byte("0123456789abcdef"), 40_000)

func digestOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func newClient(t *testing.T, o Options) *Client {
	t.Helper()
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	o.Backoff = time.Millisecond
	c, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// serve runs handler with the number of the GET, counted from 1.
func serve(t *testing.T, handler func(n int, w http.ResponseWriter, r *http.Request)) (url string, gets *atomic.Int32) {
	gets = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			whole(0, w, r)
		} else {
			handler(int(gets.Add(1)), w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/file", gets
}

func whole(_ int, w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// start sends the first n bytes of what was asked for, and promises the rest.
func start(w http.ResponseWriter, r *http.Request, n int) {
	from, _ := strconv.Atoi(strings.Trim(r.Header.Get("Range"), "bytes=-"))
	w.Header().Set("Content-Length", strconv.Itoa(len(content)-from))
	if from > 0 {
		w.WriteHeader(http.StatusPartialContent)
	}
	w.Write(content[from:min(from+n, len(content))])
	w.(http.Flusher).Flush()
}

func file(urls ...string) File {
	return File{Name: "the file", SHA256: digestOf(content), Sources: URLs(urls...)}
}

func mustGet(t *testing.T, c *Client, f File) string {
	t.Helper()
	path, err := c.File(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); !bytes.Equal(got, content) || filepath.Base(path) != digestOf(content) {
		t.Fatalf("%s holds %d wrong bytes", path, len(got))
	}
	return path
}

func wantError(t *testing.T, err error, inputAtFault bool, text string) {
	t.Helper()
	if _, isDiag := errors.AsType[diag.List](err); err == nil || isDiag != inputAtFault || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want an error with %q, input at fault: %t", err, text, inputAtFault)
	}
}

func wantEmpty(t *testing.T, c *Client, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		if entries, _ := os.ReadDir(filepath.Join(c.Dir(), dir)); len(entries) > 0 {
			t.Errorf("%s holds %v", dir, entries)
		}
	}
}

func leavePartial(t *testing.T, c *Client, data []byte) {
	os.MkdirAll(filepath.Join(c.Dir(), partialDir), 0o755)
	if err := os.WriteFile(filepath.Join(c.Dir(), partialDir, digestOf(content)), data, 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestRecovers(t *testing.T) {
	for name, test := range map[string]struct {
		partial []byte
		handler func(int, http.ResponseWriter, *http.Request)
		gets    int32
	}{
		"two 503s": {nil, func(n int, w http.ResponseWriter, r *http.Request) {
			if n <= 2 {
				w.WriteHeader(503)
			} else {
				whole(n, w, r)
			}
		}, 3},
		"more cuts than attempts, each further on": {nil,
			func(_ int, w http.ResponseWriter, r *http.Request) { start(w, r, 64_000) }, 10},
		"a stall": {nil, func(n int, w http.ResponseWriter, r *http.Request) {
			if n > 1 {
				whole(n, w, r)
				return
			}
			start(w, r, 1000)
			<-r.Context().Done()
		}, 2},
		"a server that ignores Range": {content[:1000],
			func(_ int, w http.ResponseWriter, _ *http.Request) { w.Write(content) }, 2},
		"the start of another file":     {[]byte("something else"), whole, 2},
		"another file of the same size": {make([]byte, len(content)), whole, 1},
		"a longer file":                 {make([]byte, len(content)+1), whole, 1},
		"a whole file, never renamed":   {content, whole, 0},
	} {
		for _, size := range []int{0, len(content)} {
			t.Run(fmt.Sprint(name, ", size ", size), func(t *testing.T) {
				t.Parallel()
				url, gets := serve(t, test.handler)
				o, f := Options{}, file(url)
				if name == "a stall" {
					o.Stall = time.Second
				}
				c := newClient(t, o)
				f.Size = int64(size)
				if test.partial != nil {
					leavePartial(t, c, test.partial)
				}
				mustGet(t, c, f)
				wantEmpty(t, c, partialDir)
				if gets.Load() != test.gets {
					t.Errorf("took %d GETs, want %d", gets.Load(), test.gets)
				}
			})
		}
	}
}

func TestRefuses(t *testing.T) {
	for name, test := range map[string]struct {
		handler func(int, http.ResponseWriter, *http.Request)
		input   bool
		text    string
		gets    int32
	}{
		"other bytes": {func(_ int, w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, len(content))) }, true,
			"has sha256 " + digestOf(make([]byte, len(content))) + ", not the expected " + digestOf(content), 1},
		"far more bytes, with no length": {func(_ int, w http.ResponseWriter, _ *http.Request) {
			for range 100 {
				w.Write(content)
			}
		}, true, "does not have the expected size", 1},
		"404": {func(_ int, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) },
			false, "/file: 404 Not Found", 1},
		"503 every time": {func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) },
			false, "503 Service Unavailable", maxAttempts},
		"cut every time": {func(_ int, w http.ResponseWriter, r *http.Request) { start(w, r, 0) },
			false, "cut after 0 bytes", maxAttempts},
	} {
		t.Run(name, func(t *testing.T) {
			url, gets := serve(t, test.handler)
			c, f := newClient(t, Options{}), file(url)
			f.Size = int64(len(content))
			_, err := c.File(t.Context(), f)
			wantError(t, err, test.input, test.text)
			wantEmpty(t, c, filesDir)
			if gets.Load() != test.gets || IsNotFound(err) != (name == "404") {
				t.Errorf("took %d GETs, want %d; IsNotFound is %t", gets.Load(), test.gets, IsNotFound(err))
			}
		})
	}
}

func TestDigestIsRequired(t *testing.T) {
	url, gets := serve(t, whole)
	for _, digest := range []string{"", "abc", "../" + digestOf(content)[3:], strings.ToUpper(digestOf(content))} {
		_, err := newClient(t, Options{}).File(t.Context(), File{Name: "x", SHA256: digest, Sources: URLs(url)})
		wantError(t, err, true, "no valid digest")
	}
	if gets.Load() != 0 {
		t.Error("it asked the server")
	}
}

func TestMovesOnToTheNextSourceAndNoFurther(t *testing.T) {
	missing, _ := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) })
	wrong, _ := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) { w.Write([]byte("a login page")) })
	good, _ := serve(t, whole)
	spare, spareGets := serve(t, whole)
	mustGet(t, newClient(t, Options{}), file(missing, wrong, good, spare))
	if spareGets.Load() != 0 {
		t.Error("it went on after a success")
	}
}

func TestOtherDigest(t *testing.T) {
	url, gets := serve(t, whole)
	c := newClient(t, Options{})
	f := File{Name: "x", Other: Digest{crypto.SHA512, fmt.Sprintf("%x", sha512.Sum512(content))}, Sources: URLs(url)}
	mustGet(t, c, f)
	mustGet(t, c, f)
	mustGet(t, c, file(url))
	if gets.Load() != 1 {
		t.Errorf("took %d GETs", gets.Load())
	}
	f.Other.Hex = strings.Repeat("0", 128)
	_, err := c.File(t.Context(), f)
	wantError(t, err, true, "has sha512 ")
}

func TestVerifyGuardsTheCache(t *testing.T) {
	url, _ := serve(t, whole)
	c, f := newClient(t, Options{}), file(url)
	f.Verify = func(string) error { return diag.Errorf(diag.Pos{}, "bad-signature", "forged").Err() }
	_, err := c.File(t.Context(), f)
	wantError(t, err, true, "forged")
	wantEmpty(t, c, filesDir, partialDir)
	mustGet(t, c, file(url))
	_, err = c.File(t.Context(), f)
	wantError(t, err, true, "forged")
}

func TestDamagedCacheIsFetchedAgain(t *testing.T) {
	url, gets := serve(t, whole)
	c := newClient(t, Options{})
	path := mustGet(t, c, file(url))
	os.Chtimes(path, time.Now(), time.Now()) // as after a copy of the folder
	mustGet(t, c, file(url))
	if gets.Load() != 1 {
		t.Error("an intact file was fetched again")
	}
	os.Chmod(path, 0o644)
	os.WriteFile(path, make([]byte, len(content)), 0o644)
	_, err := newClient(t, Options{Dir: c.Dir(), Offline: true}).File(t.Context(), file(url))
	wantError(t, err, true, "not in the cache")
	mustGet(t, c, file(url))
}

func TestOffline(t *testing.T) {
	url, gets := serve(t, func(n int, w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "edition ", n) })
	online := newClient(t, Options{})
	offline := newClient(t, Options{Dir: online.Dir(), Offline: true})
	document := Document{Name: "the index", Sources: URLs(url)}
	_, err := offline.Document(t.Context(), document)
	wantError(t, err, true, "the index is not in the cache, and --offline")
	for i, c := range []*Client{online, online, offline} {
		data, err := c.Document(t.Context(), document)
		if want := fmt.Sprint("edition ", min(i+1, 2)); string(data) != want {
			t.Errorf("got %q, %v; want %q", data, err, want)
		}
	}
	if _, err := (&http.Client{Transport: offline.Transport()}).Get(url); !errors.Is(err, errOffline) || gets.Load() != 2 {
		t.Errorf("the offline transport gave %v, after %d GETs", err, gets.Load())
	}
}

func TestHugeDocument(t *testing.T) {
	url, _ := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, MaxDocument+1)) })
	c := newClient(t, Options{})
	_, err := c.Document(t.Context(), Document{Name: "x", Sources: URLs(url)})
	wantError(t, err, true, "larger than 32 MiB")
	wantEmpty(t, c, documentsDir)
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	url, _ := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		start(w, r, 1000)
		cancel()
		<-r.Context().Done()
	})
	c := newClient(t, Options{})
	if _, err := c.File(ctx, file(url)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantEmpty(t, c, filesDir)
}

func TestAdd(t *testing.T) {
	c := newClient(t, Options{})
	_, err := c.Add(t.Context(), "the blob", digestOf(content), bytes.NewReader(content[1:]))
	wantError(t, err, true, "the blob has sha256")
	wantEmpty(t, c, filesDir, partialDir)
	if _, err := c.Add(t.Context(), "the blob", digestOf(content), bytes.NewReader(content)); err != nil {
		t.Fatal(err)
	}
	mustGet(t, c, file())
}

func TestPrune(t *testing.T) {
	c := newClient(t, Options{})
	paths := map[string]string{}
	for _, name := range []string{"old", "kept", "reused", "new"} {
		paths[name], _ = c.Add(t.Context(), name, digestOf([]byte(name)), strings.NewReader(name))
	}
	paths["foreign"] = filepath.Join(c.Dir(), filesDir, "notes.txt")
	os.WriteFile(paths["foreign"], nil, 0o644)
	for _, name := range []string{"old", "kept", "reused", "foreign"} {
		os.Chtimes(paths[name], time.Now().Add(-48*time.Hour), verifiedTime)
	}
	c.Lookup(digestOf([]byte("reused")))
	for _, dry := range []bool{true, false} {
		removed, kept, err := c.Prune(t.Context(),
			Pruning{UsedBefore: time.Now().Add(-time.Hour), Keep: map[string]bool{digestOf([]byte("kept")): true}, DryRun: dry})
		if removed != (Usage{1, 3}) || kept != (Usage{3, 13}) || err != nil {
			t.Errorf("removed %v, kept %v, %v", removed, kept, err)
		}
		for name, path := range paths {
			if _, err := os.Stat(path); (err != nil) != (name == "old" && !dry) {
				t.Errorf("dry run %t: %s: %v", dry, name, err)
			}
		}
	}
}
