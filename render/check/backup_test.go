package check_test

import (
	"testing"

	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/checktest"
)

func TestTheProgramThatGetsSnapshotsMustExist(t *testing.T) {
	for program, want := range map[string]int{"/usr/bin/sha256sum": 0, "/usr/local/bin/upload": 1} {
		cluster := "version: 1\nkubernetes: {etcd: {backup: {then: " + program + "}}}\n"
		found := checktest.Project(t, check.UndatedRules, map[string]string{"cluster.yaml": cluster})
		if len(found) != want || want == 1 && (found[0].Rule != "program-missing" || found[0].Line != 2) {
			t.Errorf("%s: %v", program, found)
		}
	}
}
