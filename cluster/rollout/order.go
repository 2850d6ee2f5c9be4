package rollout

import (
	"sync"
	"sync/atomic"
)

// InOrder calls change for each node: for up to parallel at a time, but for a master while no other call runs.
// After a failure it starts no further call, and lets those finish that have begun.
func InOrder[N any](nodes []N, isMaster func(N) bool, parallel int, change func(N) error) error {
	var group sync.WaitGroup
	var failed atomic.Bool
	failures, slots := make([]error, len(nodes)), make(chan struct{}, max(parallel, 1))
	for i, n := range nodes {
		if isMaster(n) {
			group.Wait()
		}
		slots <- struct{}{}
		if failed.Load() {
			break
		}
		group.Go(func() {
			failures[i] = change(n)
			if failures[i] != nil {
				failed.Store(true)
			}
			<-slots
		})
		if isMaster(n) {
			group.Wait()
		}
	}
	group.Wait()
	return JoinFailures(failures)
}
