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
	// Scripts name the machine in the kernel's URL.
	if a, err := s.identify(r); err == nil && a.machine != nil && a.mismatch == nil {
		if len(a.machine.Missing) > 0 { // booting would spend its config for nothing
			return r.fail(http.StatusNotFound, a.machine.Missing[0].String())
		}
		if _, err := s.record(r, func(*journal.State) journal.Decision {
			return a.decision(journal.Booting, "", false)
		}); err != nil {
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
	w := &watchedWriter{ResponseWriter: r.w, patience: s.DownloadPatience}
	http.ServeContent(w, r.Request, "", modified, content)
	s.Metrics.assetBytes.Add(float64(w.sent))
	return w.code
}

// watchedWriter notes the status, and gives a download time for as long as it moves.
type watchedWriter struct {
	http.ResponseWriter
	patience time.Duration
	code     int
	sent     int64
}

func (w *watchedWriter) WriteHeader(code int) {
	w.code = code
	w.ResponseWriter.WriteHeader(code)
}

// step is what a client must take within one deadline.
const step = 1 << 20

// ReadFrom copies in steps. It keeps a file directly under one LimitedReader,
// as only then does the kernel send it without a copy.
func (w *watchedWriter) ReadFrom(src io.Reader) (int64, error) {
	all, limited := src.(*io.LimitedReader)
	if !limited || w.patience == 0 {
		return io.Copy(w.ResponseWriter, src)
	}
	control := http.NewResponseController(w.ResponseWriter)
	for all.N > 0 {
		if err := control.SetWriteDeadline(time.Now().Add(w.patience)); err != nil {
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
