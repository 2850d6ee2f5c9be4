package rotate

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
)

func TestEveryPhaseIsDescribedAndTheLastHasAProof(t *testing.T) {
	for _, subject := range secrets.Subjects {
		for _, name := range subject.Phases() {
			if phases[subject][name].does == "" {
				t.Errorf("%s lacks the phase %s", subject, name)
			}
		}
		if len(phases[subject][secrets.Drop].steps) == 0 {
			t.Errorf("%s ends without a proof", subject)
		}
	}
}

func TestOnlyARefusalBesideAnAcceptanceIsAProof(t *testing.T) {
	store, err := secrets.Throwaway(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	r, err := store.NewRotation(ca, nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		trusted      string
		status       int
		down, proves bool
	}{
		"the new CA alone": {trusted: r.New.Public, status: http.StatusOK, proves: true},
		"both":             {trusted: r.New.Public + r.Old.Public, status: http.StatusOK},
		"the old CA alone": {trusted: r.Old.Public, status: http.StatusOK},
		"nobody":           {trusted: r.New.Public, status: http.StatusUnauthorized},
		"a broken server":  {trusted: r.New.Public, status: http.StatusInternalServerError},
		"down for the old": {trusted: r.New.Public, status: http.StatusOK, down: true},
	} {
		server := httptest.NewUnstartedServer(
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(c.status) }))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		// Up to TLS 1.2 the refusal is part of the handshake, so it cannot cross the request.
		server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
			MaxVersion: tls.VersionTLS12}
		server.TLS.ClientCAs.AppendCertsFromPEM([]byte(c.trusted))
		server.StartTLS()
		err := onlyNew(r, func(key secrets.Key) (bool, error) {
			if c.down && key == r.Old {
				server.Close()
			}
			attempt := trial{address: server.Listener.Addr().String(), path: "/", config: &tls.Config{InsecureSkipVerify: true},
				acceptedAs: []int{http.StatusOK}}
			unsigned := attempt.present(key, trialUser)
			accepted, err := attempt.send(t.Context(), new(net.Dialer).DialContext)
			return accepted, errors.Join(unsigned, err)
		})
		if (err == nil) != c.proves {
			t.Errorf("%s: %v", name, err)
		}
		server.Close()
	}
}

func TestOnlyWorkloadsThatRollAreRestarted(t *testing.T) {
	meta := func(name, owner string) metav1.ObjectMeta {
		m := metav1.ObjectMeta{Namespace: "n", Name: name, UID: types.UID(name)}
		if owner != "" {
			m.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(owner), Controller: new(true)}}
		}
		return m
	}
	owners := map[types.UID]workload{}
	add := func(resource, name, owner string, change func(*workload)) {
		w := workload{ObjectMeta: meta(name, owner), resource: resource}
		if change != nil {
			change(&w)
		}
		owners[w.UID] = w
	}
	add("deployments", "web", "", nil)
	add("replicasets", "web-1", "web", nil)
	add("replicasets", "web-2", "web", nil)
	add("replicasets", "lone", "", nil)
	add("deployments", "held", "", func(w *workload) { w.Spec.Paused = true })
	add("replicasets", "paused", "held", nil)
	add("daemonsets", "agent", "", nil)
	add("statefulsets", "manual", "", func(w *workload) { w.Spec.UpdateStrategy.Type = "OnDelete" })
	add("statefulsets", "canary", "", func(w *workload) { w.Spec.UpdateStrategy.RollingUpdate.Partition = 1 })
	pods := lists.Map([]string{"web-1", "agent", "web-2", "lone", "paused", "manual", "canary", "job", ""},
		func(owner string) corev1.Pod { return corev1.Pod{ObjectMeta: meta("of-"+owner, owner)} })
	found := groupByWorkload(pods, owners)
	if got := lists.Map(found.workloads, workload.title); !slices.Equal(got, []string{"deployment n/web", "daemonset n/agent"}) ||
		len(found.workloads[0].stale) != 2 {
		t.Errorf("restarts %q", got)
	}
	if !slices.Equal(found.others, []string{"n/of-lone", "n/of-paused", "n/of-manual", "n/of-canary", "n/of-job", "n/of-"}) {
		t.Errorf("leaves %q", found.others)
	}
}

func TestAPodUsesTheAPIThroughATokenSecretToo(t *testing.T) {
	tokens := []corev1.Secret{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "robot"}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "password"}},
	}
	for _, spec := range []string{
		`{volumes: [{secret: {secretName: %s}}]}`,
		`{volumes: [{projected: {sources: [{secret: {name: %s}}]}}]}`,
		`{containers: [{env: [{name: a}, {valueFrom: {secretKeyRef: {name: %s}}}]}]}`,
		`{initContainers: [{envFrom: [{secretRef: {name: %s}}]}]}`,
	} {
		for secret, want := range map[string]bool{"robot": true, "password": false} {
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "n"}}
			if err := yaml.Unmarshal(fmt.Appendf(nil, spec, secret), &pod.Spec); err != nil || usesAPI(pod, tokens) != want {
				t.Errorf("%s with %s: want %t (%v)", spec, secret, want, err)
			}
		}
	}
}
