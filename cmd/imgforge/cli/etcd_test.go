package cli

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster/etcd"
)

func TestTwoHoldersOfTheVIPAreAFault(t *testing.T) {
	for _, second := range []bool{false, true} {
		var stdout strings.Builder
		err := (&app{stdout: &stdout}).printMembers(&etcd.Status{
			Members: []etcd.Member{{Name: "m1", Healthy: true, Listed: true}, {Name: "m2", Healthy: true, Listed: true}},
			Masters: []etcd.MasterReport{{Name: "m1", State: etcd.InQuorum, HoldsVIP: true},
				{Name: "m2", State: etcd.InQuorum, HoldsVIP: second}},
		})
		if (err != nil) != second || strings.Contains(stdout.String(), "m1, m2 all hold the virtual address") != second {
			t.Errorf("m2 holds it too: %t; %v, after:\n%s", second, err, &stdout)
		}
	}
}
