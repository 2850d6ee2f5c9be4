package server

import (
	"bytes"
	"context"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

const (
	plainText = "text/plain; charset=utf-8"
	jsonText  = "application/json"
)

// send answers with bytes that nobody may cache.
func (r request) send(contentType string, body []byte) int {
	w := &trackingWriter{ResponseWriter: r.w}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	http.ServeContent(w, r.Request, "", time.Time{}, bytes.NewReader(body))
	return w.code
}

func (s *Server) entry(r request) int { return r.send(plainText, r.site.EntryScript()) }

func (s *Server) identify(r request) (asker, error) {
	id, err := netboot.ParseIdentity(r.URL.RawQuery)
	if err != nil {
		return asker{}, err
	}
	a := asker{identity: id, address: r.client, now: s.Now()}
	a.machine, a.mismatch = r.site.Find(id)
	a.listed = a.machine != nil
	if !a.listed {
		a.machine = r.site.Pool
	}
	return a, nil
}

// record writes a decision to the journal and the log. A HEAD request changes nothing, so its decision is recorded only
// if it is a refusal.
func (s *Server) record(r request, decide func(*journal.State) journal.Decision) (d journal.Decision, err error) {
	recorded, written, err := s.Journal.Decide(func(state *journal.State) journal.Decision {
		d = decide(state)
		if r.Method == http.MethodHead && d.Kind != journal.Refused {
			return journal.Decision{}
		}
		return d
	})
	if err == nil {
		s.Metrics.countEvent(recorded.Event)
	}
	if written {
		s.log(d.Event)
	}
	return d, err
}

func (s *Server) log(e journal.Event) {
	level, message := slog.LevelInfo, string(e.Kind)
	switch {
	case e.Alarm:
		level, message = slog.LevelError, "SECOND ASKER: someone other than the node may be after its keys, or have them"
	case e.Kind == journal.Cut || e.Reason != "" && e.Reason != netboot.ReasonInstalled:
		level = slog.LevelWarn
	}
	attributes := []slog.Attr{slog.String("event", string(e.Kind))}
	for _, pair := range [][2]string{
		{"node", e.Node}, {"address", e.Address.String()}, {"mac", e.MAC}, {"uuid", e.UUID}, {"serial", e.Serial},
		{"reason", netboot.Advice(e.Reason, e.Node)},
	} {
		if pair[1] != "" {
			attributes = append(attributes, slog.String(pair[0], pair[1]))
		}
	}
	s.Log.LogAttrs(context.Background(), level, message, attributes...)
}

func (s *Server) script(r request) int {
	a, err := s.identify(r)
	if err != nil {
		return r.fail(http.StatusBadRequest, err.Error())
	}
	switch d, err := s.record(r, func(state *journal.State) journal.Decision { return s.decideBoot(a, state) }); {
	case err != nil:
		return s.unavailable(r, err)
	case a.machine == nil:
		return r.fail(http.StatusNotFound, netboot.Advice(d.Reason, ""))
	case d.Reason != "":
		return r.send(plainText, netboot.LeaveScript(netboot.Advice(d.Reason, d.Node)))
	}
	return r.send(plainText, a.machine.Script())
}

func (s *Server) config(r request) int {
	a, err := s.identify(r)
	if err != nil {
		return r.fail(http.StatusBadRequest, err.Error())
	}
	once := s.Policy == netboot.Once && a.listed && r.Method == http.MethodGet
	if once {
		unlock, err := s.lockTransfer(r.Context(), a.machine.Name)
		if err != nil {
			return r.fail(http.StatusServiceUnavailable, "the config is being sent")
		}
		defer unlock()
		a.now = s.Now()
	}
	var record journal.Record
	d, err := s.record(r, func(state *journal.State) journal.Decision {
		if a.listed {
			record = state.Nodes[a.machine.Name]
		}
		return s.decideRelease(a, state)
	})
	switch {
	case err != nil:
		return s.unavailable(r, err)
	case a.machine == nil:
		return r.fail(http.StatusNotFound, netboot.Advice(d.Reason, ""))
	case d.Kind == journal.Refused:
		return r.fail(http.StatusForbidden, netboot.Advice(d.Reason, d.Node))
	}
	config := a.machine.Ignition
	if record.Erases(a.now) && a.machine.WithReinstall != nil {
		if config, err = a.machine.WithReinstall(record.Request); err != nil {
			return r.fail(http.StatusInternalServerError, err.Error())
		}
	}
	if !once {
		return r.send(jsonText, config)
	}
	if !s.deliver(r.w, config) {
		a.now = s.Now()
		cut := journal.Decision{Event: a.event(journal.Cut, "")}
		if _, err := s.record(r, func(*journal.State) journal.Decision { return cut }); err != nil {
			s.Log.Error("cannot record that a transfer was cut", "node", a.machine.Name, "error", err)
		}
	}
	return http.StatusOK
}

// lockTransfer waits until no other transfer of the node's config is under way, so that a quick retry is not mistaken
// for a second asker.
func (s *Server) lockTransfer(ctx context.Context, node string) (unlock func(), err error) {
	entry, _ := s.sending.LoadOrStore(node, make(chan struct{}, 1))
	turn := entry.(chan struct{})
	select {
	case turn <- struct{}{}: // A client that has already closed its side is still served if it need not wait.
	default:
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s.transfers.RLock()
	return func() { <-turn; s.transfers.RUnlock() }, nil
}

// installed records an installer's report of success. Only whoever has the config knows the token.
func (s *Server) installed(r request) int {
	a, err := s.identify(r)
	if err != nil {
		return r.fail(http.StatusBadRequest, err.Error())
	}
	if !a.listed || a.machine.Token == "" ||
		subtle.ConstantTimeCompare([]byte(r.URL.Query().Get("token")), []byte(a.machine.Token)) != 1 {
		return r.fail(http.StatusForbidden, "wrong token")
	}
	var released bool
	reason := ""
	if r.URL.Query().Has("kept") {
		reason = netboot.ReasonKept
	}
	_, err = s.record(r, func(state *journal.State) journal.Decision {
		record := state.Of(a.machine, a.now)
		released = record.ReleasedTo.IsValid()
		if !released || !record.Installed.IsZero() {
			return journal.Decision{}
		}
		return journal.Decision{Event: a.event(journal.Installed, reason)}
	})
	if err != nil {
		return s.unavailable(r, err)
	} else if !released {
		return r.fail(http.StatusConflict, "no install of this node is under way")
	}
	return r.send(plainText, []byte("ok\n"))
}
