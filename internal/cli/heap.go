package cli

import "runtime"

// collectLessOften lets the heap grow by another 64 MiB between collections,
// until the returned function is called. Butane makes much garbage beside a small
// live heap, and a higher GOGC would multiply the memory of a large project too.
func collectLessOften() (restore func()) {
	ballast := make([]byte, 64<<20) // never touched, so it takes no memory
	return func() { runtime.KeepAlive(ballast) }
}
