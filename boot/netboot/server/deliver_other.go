//go:build !linux

package server

// unacknowledged is unknown on this system, so only a reset or a failed write shows that a transfer was cut.
func unacknowledged(int) int { return 0 }
