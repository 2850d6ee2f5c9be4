package boottest

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

// logMarker marks a folder whose reports and access files are ours to replace.
const logMarker = ".imgforge-logs"

// claimLogDir locks the folder of logs, so that two tests do not write the same files. It refuses a folder in which
// the test would replace the user's own files.
func (e env) claimLogDir() error {
	dir := e.options.LogDir
	if _, err := os.Stat(dir); err != nil {
		if err := makePrivateDir(dir); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, logMarker)); err != nil {
		for _, name := range []string{jsonName, junitName, kubeconfigName, sshConfigName, knownHostsName} {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return diag.Errorf(diag.Pos{File: filepath.Join(dir, name)}, "exists",
					"this file is not from an earlier test, and would be replaced").
					WithHint("choose another folder with --logs").Err()
			}
		}
	}
	marker, err := os.OpenFile(filepath.Join(dir, logMarker), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	defer marker.Close()
	unlock, err := tryLock(e.ctx, marker.Name())
	if errors.Is(err, context.DeadlineExceeded) {
		return diag.Errorf(diag.Pos{File: dir}, "exists", "another imgforge keeps its logs here").
			WithHint("end it, or choose another folder with --logs").Err()
	} else if err != nil {
		return err
	}
	e.onClose(unlock)
	// The last test's reports must not be taken for this one's.
	return errors.Join(removeIfPresent(filepath.Join(dir, jsonName)), removeIfPresent(filepath.Join(dir, junitName)))
}

// makePrivateDir makes a folder that git leaves alone, for files that hold keys.
func makePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

func tryLock(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	return atomicfile.Lock(ctx, path)
}

func (e env) logPath(name, kind string) string {
	return filepath.Join(e.options.LogDir, name+"."+kind+".log")
}

// machineLogs are the two logs of a machine, which stay open over all its rounds.
type machineLogs struct{ console, journal *lineLog }

func (e env) openLogs(name string) (machineLogs, error) {
	console, consoleErr := e.openLog(e.logPath(name, "console"))
	journal, journalErr := e.openLog(e.logPath(name, "journal"))
	return machineLogs{console, journal}, cmp.Or(consoleErr, journalErr)
}

// openLog replaces an old file instead of emptying it, as others may be allowed to read that one.
func (e env) openLog(path string) (*lineLog, error) {
	if err := removeIfPresent(path); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	log := &lineLog{out: f}
	e.onClose(func() { log.tail(); f.Close() })
	return log, nil
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
