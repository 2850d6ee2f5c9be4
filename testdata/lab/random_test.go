//go:build lab

package lab_test

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/imgforge/imgforge/testdata/lab"
)

var seed = flag.Uint64("seed", 0, "of the long random sequence (default: the time)")

func TestLabRandomFaultsLoseNoWrite(t *testing.T) { randomFaults(t, 23, 12) }

func TestLongRandomFaultsLoseNoWrite(t *testing.T) {
	if *seed == 0 {
		*seed = uint64(time.Now().Unix())
	}
	randomFaults(t, *seed, 60)
}

// faults is a cluster in trouble.
type faults struct {
	*witness
	partitioned map[string]bool
	blank       string // the master that was wiped, until it is known to vote again
	counts      map[string]int
}

// randomFaults cuts, wipes and partitions masters. A majority always keeps its disks.
func randomFaults(t *testing.T, seed uint64, steps int) {
	t.Logf("the seed is %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	_, w := running(t)
	f := &faults{witness: w, partitioned: map[string]bool{}, counts: map[string]int{}}
	for step := range steps {
		name := threeMasters[random.IntN(3)]
		what := f.strike(name, random.IntN(3))
		f.counts[what]++
		t.Logf("%d: %s %s, after %d writes", step+1, what, name, len(w.written()))
		// The pause is part of the fault: it decides at which point of a boot or a join the next one strikes.
		time.Sleep(time.Duration(random.IntN(8000)) * time.Millisecond)
		if random.IntN(2) == 0 && f.hasQuorum() {
			w.awaitWrite()
		}
	}
	f.heal()
	w.verify(threeMasters...)
	t.Log(f.counts)
	if f.counts["cut"]*f.counts["wipe"]*f.counts["partition"] == 0 {
		t.Error("the sequence lacks a kind of fault")
	}
}

// strike mends a master that is in trouble, or else does it one of three harms.
func (f *faults) strike(name string, harm int) string {
	switch n := f.nodes[name]; {
	case !n.IsOn():
		n.PowerOn()
		return "power on"
	case harm == 0:
		n.CutPower()
		return "cut"
	case f.partitioned[name]:
		delete(f.partitioned, name)
		lab.Reconnect(n)
		return "reconnect"
	case harm == 1:
		f.partitioned[name] = true
		lab.Partition(n)
		return "partition"
	default:
		if f.blank != "" && f.blank != name {
			f.heal()
		}
		f.blank = name
		n.Wipe()
		n.PowerOn()
		return "wipe"
	}
}

// hasQuorum reports whether the client can reach two masters that are sure to have their data.
func (f *faults) hasQuorum() bool {
	up := 0
	for name, n := range f.nodes {
		if n.IsOn() && !f.partitioned[name] && name != f.blank {
			up++
		}
	}
	return up >= 2
}

func (f *faults) heal() {
	f.t.Log("healing, until all vote")
	f.each(threeMasters, func(n *lab.Node) { lab.Reconnect(n) })
	f.powerOn(threeMasters...)
	f.awaitVoters(threeMasters...)
	f.partitioned, f.blank = map[string]bool{}, ""
}
