package compose_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

func TestMastersTakeSnapshotsUnlessToldNotTo(t *testing.T) {
	const units = "/etc/systemd/system/imgforge-etcd-backup."
	for setting, wants := range map[string][]string{
		"true":  {`etcd-backup.sh "/var/backups/etcd"`, " 28\n", "OnUnitActiveSec=21600s"},
		"false": nil,
		`{every: 1d, keep: 3, path: "/var/my 100%/"}`: {`.sh "/var/my 100%%"`, " 3\n", "OnUnitActiveSec=86400s"},
	} {
		cluster := "version: 1\nkubernetes: {etcd: {backup: " + setting + "}}\n"
		master := nodetest.Render(t, nodetest.Project(t, map[string]string{"cluster.yaml": cluster}))["master"]
		got := master.Files[units+"service"].Text + master.Files[units+"timer"].Text
		if (got == "") != (wants == nil) {
			t.Errorf("backup: %s gives:\n%s", setting, got)
		}
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("backup: %s lacks %q:\n%s", setting, want, got)
			}
		}
	}
}
