package rig

import (
	"fmt"
	"os"

	"github.com/imgforge/imgforge/layers/rpmtest"
)

// WithT lets a program use the tests' fixtures. Fatalf ends f and becomes the
// error. Temporary folders last until f ends.
func WithT(f func(rpmtest.T)) (err error) {
	dir, err := os.MkdirTemp("", "rig-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fatal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	f(programT{dir})
	return nil
}

type (
	programT struct{ dir string }
	fatal    struct{ error }
)

func (programT) Helper() {}

func (programT) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }

func (t programT) TempDir() string {
	dir, err := os.MkdirTemp(t.dir, "")
	if err != nil {
		t.Fatalf("%v", err)
	}
	return dir
}
