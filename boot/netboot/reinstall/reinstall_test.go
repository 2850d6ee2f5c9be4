package reinstall

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/boot/netboot/status"
)

func project(t *testing.T, masters int) *Requests {
	site := &netboot.Site{}
	for i := range masters {
		site.Add(&netboot.Machine{Name: fmt.Sprint("m", i+1), Master: true, Install: true})
	}
	site.Add(&netboot.Machine{Name: "w1", Install: true})
	return &Requests{Dir: t.TempDir(), Site: site, Now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// do takes a step such as "serve m1 m2", a minute after the last.
func (r *Requests) do(t *testing.T, step string) (err error) {
	r.Now = r.Now.Add(time.Minute)
	words, until := strings.Fields(step), r.Now.Add(time.Hour)
	switch verb, nodes := words[0], words[1:]; verb {
	case "serve", "retry":
		_, err = r.ByServer(t.Context(), nodes, until, verb == "retry")
	case "iso":
		_, err = r.ByMedium(t.Context(), nodes, until)
	case "done":
		_, err = r.Done(t.Context(), nodes)
	case "wait":
		r.Now = r.Now.Add(2 * time.Hour)
	case "close":
		err = journal.Append(r.Dir, journal.Event{Time: r.Now, Kind: journal.Closed})
	case "boot":
		for _, node := range nodes {
			e := journal.Event{Time: r.Now, Kind: journal.Released, Node: node, Address: netip.MustParseAddr("192.0.2.1")}
			installed := journal.Event{Time: r.Now, Kind: journal.Installed, Node: node}
			err = journal.Append(r.Dir, e, installed)
		}
	case "added":
		r.UnconfirmedMasters = func() ([]string, error) { return nodes, nil }
	case "ready":
		now := metav1.NewTime(r.Now)
		ready := corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now},
		}}
		var listed []corev1.Node
		for _, node := range nodes {
			listed = append(listed, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: ready})
		}
		r.AskCluster = func(*journal.State) status.Readiness { return status.ReadinessOf(listed) }
	default:
		t.Fatalf("unknown step %q", step)
	}
	return err
}

func TestTheLastStepIsRefusedIfItCostsTheQuorum(t *testing.T) {
	for _, c := range []struct {
		masters        int
		steps, refusal string
	}{
		{1, "serve w1, retry m1", ""},
		{1, "serve m1", "on 0 of 1 masters"},
		{1, "iso m1", "on 0 of 1 masters"},
		{2, "serve m2", "on 1 of 2 masters"},
		{3, "serve m1 m1 w1, iso m1", ""},
		{3, "serve m1 m3", "erasing m1, m3 would leave etcd's data on 1 of 3"},
		{3, "serve m1, iso m2", "a reinstall of m1 was asked for too"},
		{3, "iso m1, close, ready m1 m2 m3, serve m2", "a reinstall of m1 was asked for too"},
		{3, "iso m1, done m1, iso m2", ""},
		{3, "iso m1, wait, iso m2", ""},
		{3, "serve m1, close, serve m2", ""},
		{3, "serve m1, wait, serve m2", ""},
		{3, "serve m1, done m1, serve m2", ""},
		{3, "boot m1 m2 m3, serve m1, boot m1, close, wait, serve m2", "m1 was reinstalled, and is not known to be back"},
		{3, "boot m1 m2 m3, serve m1, boot m1, done m1, serve m2", ""},
		{3, "boot m1 m2 m3, done m1, serve m1, boot m1, serve m2", "m1 was reinstalled"},
		{3, "boot m1 m2 m3, serve m1, boot m1, ready m1 m3, serve m2", ""},
		{3, "boot m1 m2 m3, ready m1 m2 m3, serve m1, boot m1, serve m2", "m1 is not Ready"},
		{3, "ready m1 m2, serve m1", "m3 is not Ready"},
		{3, "boot m1, serve m1", "m2 is not known to have been installed"},
		{3, "boot m1, done m2 m3, serve m1", ""},
		{3, "added m2 m3, iso m1", "m2 was added, and is not known to have joined"},
		{3, "added m2 m3, boot m1 m2 m3, serve m1", "m3 was added"},
		{3, "added m2 m3, done m2 m3, iso m1", ""},
		{3, "added m2 m3, ready m2 m3, iso m1", ""},
		{4, "serve m1 m2", "on 2 of 4 masters"},
		{5, "serve m1, iso m2", ""},
		{5, "serve m1, iso m2, serve m3", "on 2 of 5 masters"},
	} {
		r, steps := project(t, c.masters), strings.Split(c.steps, ", ")
		last := steps[len(steps)-1]
		for _, step := range steps[:len(steps)-1] {
			if err := r.do(t, step); err != nil {
				t.Fatalf("%+v: %s: %v", c, step, err)
			}
		}
		err := r.do(t, last)
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v: %v", c, err)
		}
		state, _ := journal.Read(r.Dir)
		if node := strings.Fields(last)[1]; err != nil && state.Nodes[node].Erases(r.Now) {
			t.Errorf("%+v: the refused request is in the journal", c)
		}
		r.LoseData = true
		if err := r.do(t, last); err != nil {
			t.Errorf("%+v, with the flag: %v", c, err)
		}
	}
}

func TestOfRacingRequestsOneIsTaken(t *testing.T) {
	r := project(t, 3)
	var group sync.WaitGroup
	var taken atomic.Int32
	for _, step := range []string{"serve m1", "iso m2", "serve m3"} {
		own := *r
		group.Go(func() {
			if own.do(t, step) == nil {
				taken.Add(1)
			}
		})
	}
	group.Wait()
	if taken.Load() != 1 {
		t.Errorf("%d were taken", taken.Load())
	}
}
