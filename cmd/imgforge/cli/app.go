package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// app is what every command shares: the global flags, the streams and the clock.
type app struct {
	dir, out       string
	json, offline  bool
	stdout, stderr io.Writer
	now            func() time.Time
}

// outDir returns the folder for results.
func (a *app) outDir() string { return cmp.Or(a.out, filepath.Join(a.dir, "out")) }

// notef prints a line that is not a result.
func (a *app) notef(format string, args ...any) { fmt.Fprintf(a.stderr, format+"\n", args...) }

// printJSON prints a command's result.
func (a *app) printJSON(result any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// findingsReport is what --json prints when the input is at fault.
type findingsReport struct {
	Findings diag.List `json:"findings"`
}

func (a *app) printFindings(findings diag.List) {
	for _, f := range findings.Sorted() {
		a.notef("%s", f)
	}
}

// print prints a command's result: the report with --json, and otherwise the text.
func (a *app) print(report any, format string, args ...any) error {
	if a.json {
		return a.printJSON(report)
	}
	_, err := fmt.Fprintf(a.stdout, format, args...)
	return err
}
