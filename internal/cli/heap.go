package cli

import (
	"os"
	"runtime/debug"
)

// collectLessOften trades memory for CPU, as Butane makes much garbage, until the
// returned function is called. A user who is short of memory can set GOGC.
func collectLessOften() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(200)
	return func() { debug.SetGCPercent(before) }
}
