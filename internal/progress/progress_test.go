package progress_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imgforge/imgforge/internal/progress"
)

// logOf returns what a job prints to a log. The job's clock is simulated.
func logOf(t *testing.T, job func(start func(name string, total int64) *progress.Task, messages io.Writer)) string {
	t.Helper()
	var log strings.Builder
	synctest.Test(t, func(t *testing.T) {
		reporter := progress.New(&log)
		ctx := progress.With(t.Context(), reporter)
		job(func(name string, total int64) *progress.Task { return progress.Start(ctx, name, total) }, reporter)
		time.Sleep(time.Hour) // nothing may follow the last task
	})
	return log.String()
}

func TestAQuickJobIsSilent(t *testing.T) {
	log := logOf(t, func(start func(string, int64) *progress.Task, _ io.Writer) {
		defer start("quick", 0).Done()
		time.Sleep(4 * time.Second)
	})
	if log != "" {
		t.Errorf("it printed %q", log)
	}
}

func TestALongJobDoesNotFloodALog(t *testing.T) {
	log := logOf(t, func(start func(string, int64) *progress.Task, _ io.Writer) {
		task := start("sending\x1b", 4<<20)
		defer task.Done()
		if _, err := io.Copy(io.Discard, task.Reader(strings.NewReader(strings.Repeat("a", 1<<20)))); err != nil {
			t.Error(err)
		}
		time.Sleep(10 * time.Minute)
	})
	if !strings.HasPrefix(log, `sending\x1b: 1.0 MiB of 4.0 MiB, 5s`+"\n") || strings.Count(log, "\n") != 12 {
		t.Errorf("it printed:\n%s", log)
	}
}

func TestTasksShareALine(t *testing.T) {
	log := logOf(t, func(start func(string, int64) *progress.Task, _ io.Writer) {
		for i := range 5 {
			task := start(fmt.Sprint("task ", i), 0)
			defer task.Done()
			fmt.Fprint(task.Writer(io.Discard), strings.Repeat("a", i))
		}
		time.Sleep(6 * time.Second)
	})
	if want := "task 0: 5s; task 1: 1 B, 5s; task 2: 2 B, 5s; and 2 more\n"; log != want {
		t.Errorf("it printed %q, want %q", log, want)
	}
}

func TestAJobThatTalksGetsNoLines(t *testing.T) {
	log := logOf(t, func(start func(string, int64) *progress.Task, messages io.Writer) {
		defer start("baking", 0).Done()
		for range 3 {
			time.Sleep(4 * time.Second)
			fmt.Fprintln(messages, "step")
		}
	})
	if log != "step\nstep\nstep\n" {
		t.Errorf("it printed %q", log)
	}
}

func TestBarsGoOnAfterAMessage(t *testing.T) {
	var screen strings.Builder
	synctest.Test(t, func(t *testing.T) {
		reporter := progress.NewTerminal(&screen)
		task := progress.Start(progress.With(t.Context(), reporter), "sending", 2048)
		task.Set(1024, 2048)
		time.Sleep(time.Second)
		fmt.Fprintln(reporter, "a notice")
		time.Sleep(time.Second)
		task.Done()
	})
	before, after, _ := strings.Cut(screen.String(), "\na notice\n")
	for _, part := range []string{before, after} {
		if !strings.Contains(part, "] 1.0 KiB of 2.0 KiB") {
			t.Errorf("it drew %q", part)
		}
	}
}
