// Package support collects the logs and the state of a running cluster into one archive, without secrets.
//
// This package is for imgforge's own commands, and may change in any release.
package support

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/live"
	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

// Request says what to collect, and where to write it.
type Request struct {
	File    string
	Replace bool // replace File if it exists
	// MaxSize bounds the text in the archive, in bytes before compression.
	MaxSize int64
	Login   cluster.Login
	// Nodes are those whose logs are wanted. The cluster's objects come through Masters.
	Nodes, Masters []*cluster.Target
	Filter         Filter
	Version        string // imgforge's own
	Now            time.Time
	Progress       func(line string) // may be called by several goroutines at once
}

// Result describes an archive that was written.
type Result struct {
	File  string `json:"file"`
	Size  int64  `json:"size"`
	Files int    `json:"files"`
	// LeftOut says what the archive lacks, and why.
	LeftOut []string `json:"leftOut"`
}

// Write collects what it can reach. The file appears only when it is whole, and not at all if nothing answers.
func (r Request) Write(ctx context.Context) (*Result, error) {
	if err := r.refuseExisting(); err != nil {
		return nil, err
	}
	out, err := atomicfile.Create(r.File, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Discard()
	a := newArchive(out, r.Filter, r.MaxSize, r.Now)
	if err := r.collect(ctx, a); err != nil {
		return nil, err
	}
	if err := a.close(); err != nil {
		return nil, fmt.Errorf("write %s: %w", r.File, err)
	}
	info, err := out.Stat()
	if err != nil {
		return nil, err
	}
	if err := r.refuseExisting(); err != nil { // collecting takes long enough for one to appear
		return nil, err
	}
	return &Result{r.File, info.Size(), a.files, a.notes}, out.Commit()
}

func (r Request) refuseExisting() error {
	info, err := os.Lstat(r.File)
	switch {
	case err != nil: // writing reports whatever is wrong with the path
		return nil
	case !info.Mode().IsRegular():
		return diag.Errorf(diag.Pos{File: r.File}, "exists", "this exists, and is not a plain file").
			WithHint("choose another name").Err()
	case !r.Replace:
		return diag.Errorf(diag.Pos{File: r.File}, "exists", "the file exists").
			WithHint("choose another name, or replace it with --force").Err()
	}
	return nil
}

// collect starts with the cluster as a whole, so that this part has room however many nodes there are.
func (r Request) collect(ctx context.Context, a *archive) error {
	r.Progress("reading the cluster's state")
	report, err := live.Inspect(ctx, r.Login, r.Nodes, r.Masters, r.Now)
	if err != nil {
		return err
	}
	status, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	a.add("imgforge.txt", fmt.Sprintf("imgforge %s, at %s\n", r.Version, r.Now.UTC().Format(time.RFC3339)))
	a.add("status.json", string(status)+"\n")
	api, disconnect := r.Login.API(report.Reachable(r.Masters))
	defer disconnect()
	answered := a.addObjects(ctx, api)

	var reachable []*cluster.Target
	for i, n := range report.Nodes {
		if n.Reachable {
			reachable = append(reachable, r.Nodes[i])
		} else {
			a.notef("%s is left out: %s", n.Name, n.Problems[0])
		}
	}
	added := cluster.ReadEach(reachable, func(t *cluster.Target) bool {
		r.Progress("reading the logs of " + t.Name)
		return a.addNode(ctx, r.Login, t)
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !answered && !slices.Contains(added, true) {
		return errors.New("nothing could be collected:\n" + strings.Join(a.notes, "\n"))
	}
	return nil
}
