package server

import (
	"bytes"
	_ "embed"
	"html/template"
	"net/http"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/status"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("").Funcs(template.FuncMap{"when": status.When}).Parse(pageText))

type pageData struct {
	status.Report
	Policy  netboot.Policy
	Missing []netboot.Missing
	// Broken says that the project cannot be loaded. The page is public and findings quote the project's files, so it gives
	// no details.
	Broken bool
}

func (s *Server) report(r request) (status.Report, error) {
	state, err := s.Journal.State()
	if err != nil {
		return status.Report{}, err
	}
	return status.New(r.site.Site, state, *s.readiness.Load(), s.Now()), nil
}

func (s *Server) page(r request) int {
	report, err := s.report(r)
	if err != nil {
		return s.unavailable(r, err)
	}
	var page bytes.Buffer
	if err := pageTemplate.Execute(&page, pageData{report, s.Policy, r.site.Missing, s.broken.Load()}); err != nil {
		return r.fail(http.StatusInternalServerError, err.Error())
	}
	r.w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	return r.send("text/html; charset=utf-8", page.Bytes())
}
