package cluster

import (
	"errors"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/diag"
)

// readersAtOnce bounds the connections of a command that only reads nodes.
const readersAtOnce = 16

// ReadEach calls read for several nodes at a time, and returns the results in the order of the targets.
func ReadEach[T any](targets []*Target, read func(*Target) T) []T {
	results := make([]T, len(targets))
	var group errgroup.Group
	group.SetLimit(readersAtOnce)
	for i, t := range targets {
		group.Go(func() error {
			results[i] = read(t)
			return nil
		})
	}
	_ = group.Wait() // no call returns an error
	return results
}

// Reason returns why a node could not be read, in one line, for a report that goes on to the other nodes.
func Reason(err error) string {
	if findings, isInput := errors.AsType[diag.List](err); isInput {
		return findings[0].Message
	}
	return strings.ReplaceAll(err.Error(), "\n", "; ")
}
