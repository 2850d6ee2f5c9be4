package server

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

// asset serves from the site's table. A request's path never reaches the file system.
func (s *Server) asset(r request) int {
	name := strings.TrimPrefix(r.URL.Path, assetsPrefix)
	asset, found := r.site.Assets[name]
	if !found {
		for _, missing := range r.site.Missing {
			if missing.Name == name {
				return r.fail(http.StatusNotFound, missing.String())
			}
		}
		return r.fail(http.StatusNotFound, "no such asset")
	}
	// A machine's script puts its identity in the kernel's URL, so that the server learns that it is booting.
	if a, err := s.identify(r); err == nil && a.machine != nil && a.mismatch == nil {
		if len(a.machine.Missing) > 0 { // booting would use up the one release of its config
			return r.fail(http.StatusNotFound, a.machine.Missing[0].String())
		}
		booting := a.routine(journal.Booting, "", false)
		if _, err := s.record(r, func(*journal.State) journal.Decision { return booting }); err != nil {
			return s.unavailable(r, err)
		}
	}
	return s.sendAsset(r, name, asset)
}

func (s *Server) sendAsset(r request, name string, asset netboot.Asset) int {
	var content io.ReadSeeker = bytes.NewReader(asset.Data)
	var modified time.Time
	if asset.Path != "" {
		file, err := asset.Open()
		if err != nil {
			s.Log.Error("cannot serve an asset", "asset", name, "error", err)
			return r.fail(http.StatusServiceUnavailable, "the asset has changed, and the project has not been loaded since")
		}
		defer file.Close()
		content, modified = file, asset.Info.ModTime()
		r.w.Header().Set("Etag", fmt.Sprintf(`"%x-%x"`, modified.UnixNano(), asset.Info.Size()))
	}
	r.w.Header().Set("Content-Type", "application/octet-stream")
	w := &trackingWriter{ResponseWriter: r.w, timeout: s.DownloadTimeout}
	http.ServeContent(w, r.Request, "", modified, content)
	s.Metrics.assetBytes.Add(float64(w.sent))
	return w.code
}

// trackingWriter notes the status and the size of an answer. With a timeout, it keeps extending the connection's
// deadline for as long as a download makes progress.
type trackingWriter struct {
	http.ResponseWriter
	timeout time.Duration
	code    int
	sent    int64
}

func (w *trackingWriter) WriteHeader(code int) {
	w.code = code
	w.ResponseWriter.WriteHeader(code)
}

// step is how many bytes a client must accept within one timeout.
const step = 1 << 20

// ReadFrom copies one step at a time. It unwraps the LimitedReader that http.ServeContent passes, because Go uses
// sendfile only for a file that is directly under a single one.
func (w *trackingWriter) ReadFrom(src io.Reader) (int64, error) {
	all, limited := src.(*io.LimitedReader)
	if !limited || w.timeout == 0 {
		return io.Copy(w.ResponseWriter, src)
	}
	control := http.NewResponseController(w.ResponseWriter)
	for all.N > 0 {
		if err := control.SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
			return w.sent, err
		}
		n, err := io.CopyN(w.ResponseWriter, all.R, min(step, all.N))
		w.sent, all.N = w.sent+n, all.N-n
		if err != nil {
			return w.sent, err
		}
	}
	return w.sent, nil
}
