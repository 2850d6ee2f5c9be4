package fetch

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test program stand in for another imgforge.
func TestMain(m *testing.M) {
	url := os.Getenv("FETCH_TEST_URL")
	if url == "" {
		os.Exit(m.Run())
	}
	if os.Getenv("FETCH_TEST_FULL") != "" {
		signal.Ignore(syscall.SIGXFSZ)
		syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4096, Max: 4096})
	}
	o, err := FromEnvironment()
	var c *Client
	if err == nil {
		c, err = New(o)
	}
	if err == nil {
		_, err = c.File(context.Background(), file(url))
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func process(t *testing.T, c *Client, url string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(env, "FETCH_TEST_URL="+url, "IMGFORGE_CACHE="+c.Dir())
	return cmd
}

func TestProcessesShareOneDownload(t *testing.T) {
	url, gets := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		time.Sleep(300 * time.Millisecond) // lets the others arrive
		whole(n, w, r)
	})
	c := newClient(t, Options{})
	others := []*exec.Cmd{process(t, c, url), process(t, c, url), process(t, c, url)}
	for _, cmd := range others {
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
	}
	mustGet(t, c, file(url))
	for _, cmd := range others {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	}
	if gets.Load() != 1 {
		t.Errorf("took %d GETs", gets.Load())
	}
}

func TestResumesAfterAKill(t *testing.T) {
	resumed := make(chan string, 1)
	url, _ := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if n > 1 {
			resumed <- r.Header.Get("Range")
			whole(n, w, r)
			return
		}
		start(w, r, 5000)
		<-r.Context().Done()
	})
	c := newClient(t, Options{})
	cmd := process(t, c, url)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().
		Add(time.Minute); sizeOf(filepath.Join(c.Dir(), partialDir, digestOf(content))) < 5000 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	cmd.Process.Kill()
	cmd.Wait()
	wantEmpty(t, c, filesDir)
	mustGet(t, c, file(url))
	if got := <-resumed; got != "bytes=5000-" {
		t.Errorf("asked for the range %q", got)
	}
}

func TestFullDisk(t *testing.T) {
	url, gets := serve(t, whole)
	c := newClient(t, Options{})
	out, err := process(t, c, url, "FETCH_TEST_FULL=1").Output()
	if err == nil || !strings.Contains(string(out), "store the file in the cache") ||
		!strings.Contains(string(out), "file too large") || gets.Load() != 1 {
		t.Errorf("got %v after %d GETs: %s", err, gets.Load(), out)
	}
	wantEmpty(t, c, filesDir, partialDir)
}

func TestProxy(t *testing.T) {
	proxy, _ := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if r.RequestURI == "http://files.invalid/x" {
			whole(n, w, r)
		}
	})
	c := newClient(t, Options{})
	if out, err := process(t, c, "http://files.invalid/x",
		"HTTP_PROXY="+strings.TrimSuffix(proxy, "/file")).Output(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got, _ := os.ReadFile(filepath.Join(c.Dir(), filesDir, digestOf(content))); !bytes.Equal(got, content) {
		t.Error("the file is not in the cache")
	}
}
