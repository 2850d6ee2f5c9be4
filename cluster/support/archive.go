package support

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// archive is a .tar.gz that is being written. Every text in it has passed the filter. It is safe for concurrent use.
type archive struct {
	filter Filter
	now    time.Time

	mutex   sync.Mutex
	gzip    *gzip.Writer
	tar     *tar.Writer
	room    int64 // how many more bytes of text it takes
	files   int
	tooMany int // the files for which there was no room
	notes   []string
	err     error // of the first write that failed
}

func newArchive(out io.Writer, filter Filter, room int64, now time.Time) *archive {
	compressed := gzip.NewWriter(out)
	return &archive{filter: filter, now: now, gzip: compressed, tar: tar.NewWriter(compressed), room: room, notes: []string{}}
}

// notef records what the archive lacks. The text may quote a node's error, so it is filtered too.
func (a *archive) notef(format string, args ...any) {
	note := a.filter.hide(fmt.Sprintf(format, args...))
	if what := a.filter.find(note); what != "" {
		note = "a note is left out: it holds " + what
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.notes = append(a.notes, note)
}

// add hides a file's secrets and writes it. A file in which a secret can still be found is left out.
func (a *archive) add(name, text string) {
	text = a.filter.hide(text)
	if what := a.filter.find(text); what != "" {
		a.notef("%s is left out: it holds %s", name, what)
		return
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if int64(len(text)) > a.room {
		a.tooMany++
		return
	}
	a.room -= int64(len(text))
	a.write(name, text)
}

func (a *archive) write(name, text string) {
	if a.err == nil {
		a.err = a.tar.WriteHeader(&tar.Header{Name: "support/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: a.now})
	}
	if a.err == nil {
		_, a.err = io.WriteString(a.tar, text)
	}
	a.files++
}

// close writes the notes, for which there is always room, and ends the archive.
func (a *archive) close() error {
	if a.tooMany > 0 {
		a.notef("%d files are left out for lack of room: choose fewer nodes, or raise --max-size", a.tooMany)
	}
	slices.Sort(a.notes)
	if len(a.notes) > 0 {
		a.write("left-out.txt", strings.Join(a.notes, "\n")+"\n")
	}
	if a.err != nil {
		return a.err
	}
	return errors.Join(a.tar.Close(), a.gzip.Close())
}
