package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// keptVersions of each stage stay in the cache, so that two checkouts can take turns.
const keptVersions = 2

// Build makes the stages that the cache lacks, saying so on progress. That needs root.
func Build(ctx context.Context, progress io.Writer) error { return build(ctx, stages, progress) }

// BuildPrevious is like Build, and also makes what ServePrevious serves.
func BuildPrevious(ctx context.Context, progress io.Writer) error {
	return build(ctx, slices.Concat(stages, previousStages), progress)
}

func build(ctx context.Context, stages []stage, progress io.Writer) error {
	p, err := locate()
	if err != nil {
		return err
	}
	return p.build(ctx, stages, progress)
}

func (p places) build(ctx context.Context, stages []stage, progress io.Writer) error {
	if err := os.MkdirAll(p.cache, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(p.cache)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", p.cache, err)
	}
	for _, s := range stages {
		start := time.Now()
		if os.Chtimes(p.stages[s.name], start, start) == nil {
			continue
		}
		fmt.Fprintf(progress, "rig: building %s\n", s.name)
		if err := p.buildStage(ctx, s); err != nil {
			return fmt.Errorf("building the rig's stage %q: %w", s.name, err)
		}
		fmt.Fprintf(progress, "rig: built %s in %s\n", s.name, time.Since(start).Round(time.Second))
		if err := p.prune(s); err != nil {
			return err
		}
	}
	return nil
}

// buildStage leaves its folder "building" behind if it fails, for a look.
func (p places) buildStage(ctx context.Context, s stage) error {
	building := filepath.Join(p.cache, "building")
	out, work := filepath.Join(building, "out"), filepath.Join(building, "work")
	err := errors.Join(ctx.Err(), os.RemoveAll(building), os.MkdirAll(out, 0o755), os.MkdirAll(work, 0o755))
	if err != nil {
		return err
	}
	if s.make != nil {
		err = s.make(p, out)
	} else {
		err = p.runScript(ctx, s, out, work)
	}
	if err != nil {
		return err
	}
	if err := os.Rename(out, p.stages[s.name]); err != nil {
		return err
	}
	return os.RemoveAll(building)
}

// runScript runs a recipe in namespaces of its own, so that its mounts and
// processes end with it. Each stage that it needs is a variable, in capitals.
func (p places) runScript(ctx context.Context, s stage, out, work string) error {
	if os.Geteuid() != 0 {
		return errors.New("that needs root, for chroots and loop devices")
	}
	cmd := exec.CommandContext(ctx, "unshare", "--mount-proc", "--pid", "--kill-child", filepath.Join(p.source, s.script()))
	cmd.Env = append(os.Environ(), "LC_ALL=C", "SOURCE="+p.source, "CACHE="+p.cache,
		"SCRATCH="+filepath.Join(p.cache, "scratch"), "OUT="+out, "WORK="+work)
	for _, need := range s.needs {
		cmd.Env = append(cmd.Env, strings.ToUpper(need)+"="+p.stages[need])
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w, after:\n%s", err, output[max(len(output)-4000, 0):])
	}
	return nil
}

// prune removes the versions of a stage that have gone unused the longest.
func (p places) prune(s stage) error {
	entries, err := os.ReadDir(p.cache)
	if err != nil {
		return err
	}
	var others []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(info.Name(), s.name+"-") &&
			info.Name() != filepath.Base(p.stages[s.name]) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range others[min(keptVersions-1, len(others)):] {
		if err := os.RemoveAll(filepath.Join(p.cache, old.Name())); err != nil {
			return err
		}
	}
	return nil
}
