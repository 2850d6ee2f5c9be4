package compose_test

import (
	"strings"
	"testing"
)

const metadataFile = "/etc/imgforge/metadata.nft"

func TestMetadataServiceIsClosedByDefault(t *testing.T) {
	nodes := everyKind(t, "crio")
	for _, name := range []string{"m1", "w1", "pool"} {
		wantLines(t, nodes[name].Text(t, "/etc/systemd/system/kubelet.service.d/15-imgforge-metadata.conf"),
			"ExecStartPre=/usr/sbin/nft --file "+metadataFile)
		for _, address := range []string{"169.254.169.254", "169.254.42.42", "100.100.100.200", "fd00:ec2::254"} {
			if rules := nodes[name].Text(t, metadataFile); !strings.Contains(rules, " "+address) {
				t.Errorf("%s leaves %s open:\n%s", name, address, rules)
			}
		}
	}
	wantAbsent(t, nodes["b1"], metadataFile)
}

func TestMetadataServiceCanBeAllowed(t *testing.T) {
	if rules := render(t, "kubernetes: {metadataService: {allowPods: true}}")["master"].Text(t,
		metadataFile); strings.Contains(rules, "reject") {
		t.Error(rules)
	}
}
