package rollout

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// run gives each node a second of fake time, and returns the nodes that began in each second.
func run(nodes string, parallel int, failing string) (string, error) {
	var mutex sync.Mutex
	var seconds [][]string
	began := time.Now()
	err := InOrder(strings.Fields(nodes), func(n string) bool { return n[0] == 'm' }, parallel, func(n string) error {
		mutex.Lock()
		if int(time.Since(began).Seconds()) == len(seconds) {
			seconds = append(seconds, nil)
		}
		seconds[len(seconds)-1] = append(seconds[len(seconds)-1], n)
		mutex.Unlock()
		if n == failing {
			time.Sleep(time.Second / 2)
			return errors.New(n + " failed")
		}
		time.Sleep(time.Second)
		return nil
	})
	var batches []string
	for _, names := range seconds {
		batches = append(batches, strings.Join(slices.Sorted(slices.Values(names)), "+"))
	}
	return strings.Join(batches, " "), err
}

func TestMastersGoAloneAndAFailureStopsTheRest(t *testing.T) {
	for _, c := range []struct {
		nodes         string
		parallel      int
		failing, want string
	}{
		{"m1 m2 w1 w2 w3", 0, "", "m1 m2 w1 w2 w3"},
		{"m1 m2 w1 w2 w3", 2, "", "m1 m2 w1+w2 w3"},
		{"w1 m1 w2 w3", 5, "", "w1 m1 w2+w3"},
		{"m1 m2 w1", 3, "m1", "m1"},
		{"m1 w1 w2 w3 w4", 2, "w2", "m1 w1+w2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got, err := run(c.nodes, c.parallel, c.failing); got != c.want || (err != nil) != (c.failing != "") {
				t.Errorf("%+v: the order is %q, and the error %v", c, got, err)
			}
		})
	}
}
