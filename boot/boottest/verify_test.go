package boottest

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/qemu/vnet"
)

// inLab runs a test on a clock of its own.
func inLab(t *testing.T, cluster string, o Options, test func(*testing.T, *lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newLab(t, cluster, o)) })
}

func wantPass(t *testing.T, r *Report) {
	t.Helper()
	if !r.Passed || r.Failure != nil {
		t.Fatalf("want a pass:\n%s", r.Text())
	}
}

func TestHealthyClusterPassesEveryCheck(t *testing.T) {
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		r := l.test()
		wantPass(t, r)
		var got []string
		for _, c := range r.Checks {
			got = append(got, c.Node+" "+c.Name)
			if c.Status != Passed {
				t.Errorf("%+v", c)
			}
		}
		const first, last = " ready,_ pod,_ pod-to-pod,_ service-dns,_ " +
			"usr-read-only,_ selinux,_", " programs,_ test:motd,_ units,_ no-registry,_ one-boot"
		want := strings.ReplaceAll("_ ignition,_ api,_"+first+" objects,_"+last, "_", "m1") +
			"," + strings.ReplaceAll("_ ignition,_"+first+last, "_", "w1")
		if strings.Join(got, ",") != want {
			t.Errorf("checks: %q", got)
		}
		// The kernel's start is known only from the journal, 7 s later.
		if got := r.Nodes[1].timelineText(); !strings.HasPrefix(got,
			"w1: kernel 3, ignition 10, switch-root 20, multi-user 30, kubelet 40, ready 5") {
			t.Errorf("timeline: %s", got)
		}
		for node, peer := range map[string]string{"m1": "10.244.0.1", "w1": "10.244.0.0"} {
			if !slices.ContainsFunc(l.scripts,
				func(s string) bool { return strings.HasPrefix(s, node) && strings.Contains(s, "'ping' '"+peer+"'") }) {
				t.Errorf("%s did not ping %s", node, peer)
			}
		}
		if len(l.pods) > 0 {
			t.Errorf("pods are left: %v", l.pods)
		}
	})
}

func TestMastersMayWaitForTheirQuorum(t *testing.T) {
	const three = `version: 1
kubernetes: {endpoint: 192.0.2.10}
nodes:
  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: m2, role: master, address: 192.0.2.12/24}
  - {name: m3, role: master, address: 192.0.2.13/24}
`
	inLab(t, three, Options{}, func(t *testing.T, l *lab) {
		l.boots["m1"] = after(func(f *fake) {
			f.join()
			backingOff("kube-apiserver", "kube-system", "0a", "10s", "20s", "40s", "1m20s")(f)
		})
		l.boots["m3"] = func(f *fake, _ int) { f.wait(200); f.startUp() }
		wantPass(t, l.test())

		l.scripts = nil
		if err := l.PowerOff("m2"); err != nil {
			t.Fatal(err)
		}
		wantPass(t, l.verify())
		if _, err := l.Exec(t.Context(), "m2", "true"); err == nil || len(l.scripts) == 0 ||
			slices.ContainsFunc(l.scripts, func(s string) bool { return strings.HasPrefix(s, "m2") }) {
			t.Errorf("a machine that is off answers %v; %d scripts ran", err, len(l.scripts))
		}
		if l.PowerOn(t.Context(), "m1") == nil || l.PowerOn(t.Context(), "m4") == nil || l.PowerOn(t.Context(), "m2") != nil {
			t.Error("only m2 can be powered on")
		}
		wantPass(t, l.verify())
	})
}

func TestTimeoutBlamesTheNodeThatIsBehind(t *testing.T) {
	inLab(t, twoNodes, Options{Timeout: 10 * time.Minute}, func(t *testing.T, l *lab) {
		l.boots["w1"] = func(f *fake, _ int) { f.switchRoot(); f.says("slow.service", "waiting for the SAN") }
		l.answers["w1"] = map[string]reply{
			"list-jobs": {output: "7 slow.service start running\n1 multi-user.target start waiting\n"},
		}
		wantFailure(t, l.test(), "w1 multi-user ready timeout", "not done after 10m0s", "waiting for the SAN", 601)
	})
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.answerAPI = func(w http.ResponseWriter, _ *http.Request) bool {
			http.Error(w, "[+]ping ok\n[-]etcd failed", http.StatusInternalServerError)
			return true
		}
		wantFailure(t, l.test(), "m1 api api timeout", "500: [-]etcd failed", "", 1801)
	})
}

// lateAPI serves nodes from 50 s on, is ready at 80, and admits the administrator when told.
func lateAPI(admitsAt time.Duration) func(http.ResponseWriter, *http.Request) bool {
	start := time.Now()
	return func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/readyz" && time.Since(start) < 80*time.Second:
			http.Error(w, "[-]poststarthook/rbac/bootstrap-roles failed", http.StatusInternalServerError)
		case r.Header.Get("From") == "admin" && time.Since(start) < admitsAt:
			http.Error(w, "kubernetes-admin is forbidden", http.StatusForbidden)
		default:
			return false
		}
		return true
	}
}

func TestReadyIsTimedWithoutWaitingForTheAdministrator(t *testing.T) {
	inLab(t, twoNodes, Options{UntilReady: true}, func(t *testing.T, l *lab) {
		l.answerAPI = lateAPI(100 * time.Second)
		r := l.test()
		wantPass(t, r)
		for _, node := range []string{"m1", "w1"} {
			if at, _ := r.Seconds(node, StageReady); at < 50 || at > 53 {
				t.Errorf("%s was seen Ready at %v, want within 3 s of 50", node, at)
			}
		}
		if r.Duration < 100 {
			t.Errorf("the test passed at %v, before the administrator was admitted", r.Duration)
		}
	})
}

func TestAnAdministratorWhoIsNeverAdmittedFails(t *testing.T) {
	inLab(t, twoNodes, Options{UntilReady: true}, func(t *testing.T, l *lab) {
		l.answerAPI = lateAPI(time.Hour)
		wantFailure(t, l.test(), "m1 pod ready timeout", "kubernetes-admin is forbidden", "", 1801)
	})
}

func TestWorkersWaitOnASmallHost(t *testing.T) {
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.hostCPUs = 2
		for round := 1; round <= 2; round++ {
			began := time.Now()
			if round == 1 {
				l.powerOn(l.machines...)
			} else {
				l.PowerCut()
			}
			r := l.verify()
			wantPass(t, r)
			if kernel, _ := r.Seconds("w1", StageKernel); kernel != 3 || time.Since(began) < 75*time.Second {
				t.Errorf("round %d took %v:\n%s", round, time.Since(began), r.Text())
			}
		}
	})
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.hostCPUs, l.boots["m1"] = 2, after(func(*fake) {})
		wantFailure(t, l.test(), "m1 kubelet api timeout", "", "", 1801)
		if l.launches["w1"] != 0 {
			t.Error("the worker started")
		}
	})
}

func TestPowerCut(t *testing.T) {
	secondBoot := func(change func(*lab), check func(*testing.T, *Report)) {
		inLab(t, twoNodes, Options{Boot: map[string]Boot{"worker": PXE}}, func(t *testing.T, l *lab) {
			wantPass(t, l.test())
			change(l)
			l.PowerCut()
			check(t, l.verify())
		})
	}
	secondBoot(func(*lab) {}, func(t *testing.T, r *Report) {
		wantPass(t, r)
		for i, want := range []string{"m1 (boot 2): kernel 3, switch-root 20", "w1 (boot 2): kernel 3, ignition 10"} {
			if got := r.Nodes[i].timelineText(); !strings.Contains(got, want) {
				t.Errorf("timeline: %s", got)
			}
		}
	})
	secondBoot(func(l *lab) { l.etcd, l.boots["w1"] = "empty", after(func(*fake) {}) }, func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 pod ready assertion", "lost its state", "", 120)
	})
	// The API still says Ready, from the first boot.
	secondBoot(func(l *lab) { l.boots["w1"] = after(func(*fake) {}) }, func(t *testing.T, r *Report) {
		wantFailure(t, r, "w1 kubelet ready timeout", "earlier boot", "", 1900)
		if r.Failure.Round != 2 {
			t.Errorf("round %d", r.Failure.Round)
		}
	})
	secondBoot(func(l *lab) {
		l.answers["m1"] = map[string]reply{
			"ignition-result": {output: `{"provisioningBootID": "6d31-2", "userConfigProvided": true}`},
		}
	}, func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 multi-user ignition ignition", "ran again", "", 80)
	})
}

func TestFedorasCountStaysExcusedAfterAPowerCut(t *testing.T) {
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.boots["w1"] = func(f *fake, number int) {
			f.startUp()
			if number == 1 {
				f.started(countMeUnit)
				l.try(vnet.Attempt{Guest: "w1", Protocol: "dns", Host: "mirrors.fedoraproject.org"})
			}
		}
		wantPass(t, l.test())
		l.PowerCut()
		wantPass(t, l.verify())
	})
}

func TestAnAddonThatTheAPIDoesNotTakeFails(t *testing.T) {
	for says, want := range map[string]struct {
		message string
		by      float64
	}{
		`Error from server (Invalid): Deployment.apps "a" is invalid: spec.selector: Required value`: {
			"the API refuses an object", 60,
		},
		`The Deployment "a" is invalid:`: {"the API refuses an object", 60},
		`Error from server (BadRequest): admission webhook "a.example.com" denied the request`: {"not all API objects exist",
			800},
		`error: no matches for kind "Widget" in version "example.com/v1"`: {"not all API objects exist",
			800},
		`Service "kube-dns" is invalid: provided IP is already allocated`: {"not all API objects exist",
			800},
	} {
		inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
			l.applySays = says
			wantFailure(t, l.test(), "m1 checks objects assertion", want.message, says, want.by)
		})
	}
}

func TestAnAddonMayWaitForANodeThatIsLeftOut(t *testing.T) {
	inLab(t, twoNodes, Options{Nodes: []string{"m1"}}, func(t *testing.T, l *lab) {
		l.applySays = `Error from server (InternalError): failed calling webhook "a.example.com": no endpoints available`
		r := l.test()
		wantPass(t, r)
		if r.Status("m1", checkObjects) != Skipped {
			t.Error(r.Text())
		}
	})
}

func TestInstallerHandsOverOnce(t *testing.T) {
	for installers := 1; installers <= 2; installers++ {
		inLab(t, twoNodes, Options{Nodes: []string{"m1"}, Boot: map[string]Boot{"": ISO}}, func(t *testing.T, l *lab) {
			l.machines[0].installs = true
			l.boots["m1"] = func(f *fake, number int) {
				if number > installers {
					f.startUp()
					return
				}
				f.switchRoot()
				f.log(entry{ID: idShutdown, Message: "System is rebooting."})
				f.failed("run-media-iso.mount")
				f.end(qemu.ErrRebooted)
			}
			r := l.test()
			if at, _ := r.Seconds("m1", StageInstall); at != 20 {
				t.Errorf("handed over at %v", at)
			}
			if installers == 2 {
				wantFailure(t, r, "m1 multi-user one-boot reboot", "", "", 41)
				return
			}
			wantPass(t, r)
			l.PowerCut()
			wantPass(t, l.verify())
		})
	}
}

func TestChecksThatDoNotApply(t *testing.T) {
	inLab(t, twoNodes, Options{Roles: []string{"plain"}}, func(t *testing.T, l *lab) {
		l.answers["plain"] = map[string]reply{selinuxState: {output: "absent\n"}}
		r := l.test()
		wantPass(t, r)
		if len(r.Nodes) != 1 || r.Status("plain", checkReady) != "" || r.Status("plain", checkSELinux) != Skipped {
			t.Error(r.Text())
		}
	})
	inLab(t, twoNodes, Options{UntilReady: true}, func(t *testing.T, l *lab) {
		r := l.test()
		wantPass(t, r)
		if r.Status("w1", checkReady) != Passed || r.Status("w1", checkPod) != "" {
			t.Error(r.Text())
		}
	})
	inLab(t, "version: 1\npayload: download\n", Options{}, func(t *testing.T, l *lab) {
		r := l.test()
		wantPass(t, r)
		if r.Status("master", checkNoRegistry) != Skipped {
			t.Error(r.Text())
		}
	})
	inLab(t, "version: 1\nkubernetes: {cni: none}\n", Options{}, func(t *testing.T, l *lab) {
		r := l.test()
		wantPass(t, r)
		if r.Status("master", checkAPI) != Passed || r.Status("master", checkPod) != Skipped {
			t.Error(r.Text())
		}
	})
}

func TestTroubleOfTheHostIsNoVerdict(t *testing.T) {
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		full := errors.New("the host's disk is full")
		l.boots["w1"] = after(func(f *fake) { f.end(full) })
		l.powerOn(l.machines...)
		if r, err := l.Verify(t.Context()); !errors.Is(err, full) {
			t.Errorf("got %v, %v", r, err)
		}
	})
}
