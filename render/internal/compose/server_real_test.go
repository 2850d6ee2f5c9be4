//go:build real

package compose_test

import (
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
)

// serveVariable makes the test program a stand-in for an API server, in a lab's namespace.
const serveVariable = "IMGFORGE_TEST_SERVE"

func TestMain(m *testing.M) {
	if os.Getenv(serveVariable) == "" {
		flag.Set("test.parallel", "8") // the tests of the VIP mostly wait for elections
		m.Run()
		return
	}
	listener, err := net.Listen("tcp", ":6443")
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.Server{Listener: listener,
		Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			client, _, _ := net.SplitHostPort(r.RemoteAddr)
			io.WriteString(w, client)
		})}}
	server.StartTLS()
	select {}
}
