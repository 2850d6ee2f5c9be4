package kube_test

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/nodetest"
)

// renderInto writes a project's configs over the earlier ones, and returns its master's state and the cluster's ID.
func renderInto(t *testing.T, dir string) (nodestate.State, string) {
	t.Helper()
	w, err := render.Open(dir, dir+"/out", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	result, err := w.Render(t.Context(), w.Project.Masters, render.Inputs{})
	if err == nil {
		_, err = w.Write(t.Context(), result)
	}
	if err != nil {
		t.Fatal(err)
	}
	return nodestate.Of(result.Nodes[0].Config), render.ClusterIDOf(result.Nodes)
}

func TestEveryPhaseGivesAMasterFilesThatFit(t *testing.T) {
	const pki, manager = "/etc/kubernetes/pki/", kube.ManifestDir + "/kube-controller-manager.yaml"
	dir := nodetest.Project(t, map[string]string{})
	first, id := renderInto(t, dir)
	before := first
	for _, subject := range secrets.Subjects {
		for _, phase := range subject.Phases() {
			nodetest.Rotate(t, dir, subject)
			now, sameID := renderInto(t, dir)
			if sameID != id || kube.CompareRotations(before[kube.RotationsFile].Text, now[kube.RotationsFile].Text) <= 0 ||
				kube.CompareRotations(now[kube.RotationsFile].Text, before[kube.RotationsFile].Text) >= 0 {
				t.Errorf("%s, %s: the cluster's ID has changed, or the count of phases has not risen", subject, phase)
			}
			for _, key := range nodestate.Keys(before, now) {
				if !before[key].Same(now[key]) && !kube.Rotates(key) {
					t.Errorf("%s, %s: %s changes", subject, phase, key)
				}
			}
			for _, name := range []string{"ca", "etcd/ca", "front-proxy-ca"} { // this takes the first certificate
				if _, err := tls.X509KeyPair([]byte(now[pki+name+".crt"].Text), []byte(now[pki+name+".key"].Text)); err != nil {
					t.Errorf("%s, %s: %s: %v", subject, phase, name, err)
				}
			}
			_, rest, _ := strings.Cut(now[manager].Text, "--cluster-signing-cert-file=")
			signers := keyscan.Certificates([]byte(now[strings.Fields(rest)[0]].Text))
			if len(signers) != 1 || !slices.ContainsFunc(keyscan.Certificates([]byte(now[pki+"ca.crt"].Text)), signers[0].Equal) {
				t.Errorf("%s, %s: the controller manager does not sign with one trusted authority", subject, phase)
			}
			before = now
		}
		nodetest.Rotate(t, dir, subject)
		ended, _ := renderInto(t, dir)
		for _, key := range nodestate.Keys(before, ended) {
			if !before[key].Same(ended[key]) {
				t.Errorf("%s: %s changes after the last phase, when nothing brings it to the nodes", subject, key)
			}
		}
	}
	last, _ := renderInto(t, dir)
	if !last[manager].Same(first[manager]) || last[pki+"signer.key"].Name != "" {
		t.Error("a finished rotation has left its signer")
	}
}
