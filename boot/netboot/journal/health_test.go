package journal

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A limit on the size of files stands in for a full disk.
func TestCheckFailsForAsLongAsWritesDo(t *testing.T) {
	dir := t.TempDir()
	j, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer j.Close()
	var unlimited syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &unlimited); err != nil {
		t.Fatal(err)
	}
	limited := func(size uint64, work func() error) error {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: unlimited.Max}); err != nil {
			t.Fatal(err)
		}
		defer syscall.Setrlimit(syscall.RLIMIT_FSIZE, &unlimited)
		return work()
	}
	if err := limited(100, j.Check); !errors.Is(err, syscall.EFBIG) {
		t.Errorf("with no room, before any write has failed: %v", err)
	}
	event := Event{Time: time.Now(), Kind: Opened}
	err = limited(5000, func() error {
		for j.Append(event) == nil {
		}
		return j.Check()
	})
	if !errors.Is(err, syscall.EFBIG) {
		t.Errorf("with room for other files, but not for the journal: %v", err)
	}
	if err := errors.Join(j.Check(), j.Append(event)); err != nil {
		t.Errorf("with room again: %v", err)
	}
	if _, err := Read(dir); err != nil {
		t.Error(err)
	}
	if left, _ := os.ReadDir(filepath.Join(dir, Folder)); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}
