package boottest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func fromAudit(text string) entry  { return entry{Identifier: "audit", Message: field(text)} }
func fromKernel(text string) entry { return entry{Identifier: "kernel", Message: field(text)} }

// Records in the shapes that Fedora's journal has them.
const (
	hwdbRecord = `avc:  denied  { dac_override } for  pid=640 comm="systemd-hwdb" capability=1  ` +
		`scontext=system_u:system_r:systemd_hwdb_t:s0 tcontext=system_u:system_r:systemd_hwdb_t:s0 tclass=capability permissive=0`
	connectRecord = `AVC avc:  denied  { name_connect } for  pid=812 comm="inventory-agent" dest=443 ` +
		`scontext=system_u:system_r:init_t:s0 tcontext=system_u:object_r:http_port_t:s0 tclass=tcp_socket permissive=0`
	readRecord = `AVC avc:  denied  { read open } for  pid=700 comm="chronyd" path="/etc/site/ntp.keys" dev="vda4" ino=3113 ` +
		`scontext=system_u:system_r:chronyd_t:s0 tcontext=system_u:object_r:var_t:s0 tclass=file permissive=0`
	executeRecord = `AVC avc:  denied  { execute } for  pid=903 comm="(kubelet)" name="kubelet" dev="overlay" ino=77 ` +
		`scontext=system_u:system_r:init_t:s0 tcontext=system_u:object_r:unlabeled_t:s0 tclass=file permissive=0`
	userRecord = `USER_AVC pid=1 uid=0 auid=4294967295 ses=4294967295 subj=system_u:system_r:init_t:s0 ` +
		`msg='avc:  denied  { start } for ` +
		`auid=n/a uid=0 gid=0 path="/etc/systemd/system/vip.service" cmdline="systemctl start vip name=x" ` +
		`function="mac_selinux_filter" ` +
		`scontext=system_u:system_r:keepalived_t:s0 tcontext=system_u:object_r:systemd_unit_file_t:s0 ` +
		`tclass=service permissive=0 exe="/usr/lib/systemd/systemd" sauid=0 hostname=? addr=? terminal=?'`
	kernelLead = "audit: type=1400 audit(1767225600.731:4): "
)

func TestDenialsAreReadFromBothTransports(t *testing.T) {
	const (
		hwdb = "systemd-hwdb (systemd_hwdb_t) was denied { dac_override } on capability (systemd_hwdb_t)"
		user = "a process (keepalived_t) was denied { start } on service /etc/systemd/system/vip.service (systemd_unit_file_t)"
	)
	encoded := strings.NewReplacer(`"chronyd"`, "6D79206A6F62",
		`"/etc/site/ntp.keys"`, "2F612062", "chronyd_t:s0", "container_t:s0:c1,c2")
	for name, test := range map[string]struct {
		entry entry
		want  string
	}{
		"the kernel's log": {fromKernel(kernelLead + hwdbRecord), hwdb},
		"the audit socket": {fromAudit("AVC " + hwdbRecord), hwdb},
		"a port": {fromAudit(connectRecord),
			"inventory-agent (init_t) was denied { name_connect } on tcp_socket port 443 (http_port_t)"},
		"a path": {fromAudit(readRecord),
			"chronyd (chronyd_t) was denied { read open } on file /etc/site/ntp.keys (var_t)"},
		"a name": {fromAudit(executeRecord),
			"(kubelet) (init_t) was denied { execute } on file kubelet (unlabeled_t)"},
		"names with spaces": {fromAudit(encoded.Replace(readRecord)),
			"my job (container_t) was denied { read open } on file /a b (var_t)"},
		"systemd's": {fromAudit(userRecord), user},
		"systemd's, in the log": {
			fromKernel("audit: type=1107 audit(1767225600.731:5): " + strings.TrimPrefix(userRecord, "USER_AVC ")), user,
		},
		"a permissive domain":     {fromAudit(strings.Replace(readRecord, "permissive=0", "permissive=1", 1)), ""},
		"an access that is given": {fromAudit(strings.Replace(readRecord, "denied", "granted", 1)), ""},
		"a program's own words":   {entry{Identifier: "backup", Message: readRecord}, ""},
		"a record that is cut":    {fromKernel(kernelLead + hwdbRecord[:60]), ""},
	} {
		got := ""
		if d, enforced := denialIn(test.entry); enforced {
			got = d.String()
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// denying returns a boot that becomes Ready after some records.
func denying(records ...entry) func(*fake, int) {
	return after(func(f *fake) {
		for _, record := range records {
			f.log(record)
		}
		f.join()
	})
}

func TestDenialsOfTheOSAreListedOnceAndPass(t *testing.T) {
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.boots["w1"] = denying(fromKernel(kernelLead+hwdbRecord),
			fromAudit("AVC "+hwdbRecord), fromAudit(connectRecord), fromAudit(connectRecord))
		r := l.test()
		wantPass(t, r)
		got, err := json.Marshal(r.Denials)
		const want = `[{"node":"w1","round":1,"program":"systemd-hwdb","source":"systemd_hwdb_t","permissions":"dac_override",` +
			`"class":"capability","target":"systemd_hwdb_t"},` +
			`{"node":"w1","round":1,"program":"inventory-agent","source":"init_t",` +
			`"permissions":"name_connect","class":"tcp_socket","object":"port 443","target":"http_port_t"}]`
		if err != nil || string(got) != want {
			t.Errorf("got %s, %v", got, err)
		}
		if text := r.Text(); !strings.Contains(text, "enforcing; 2 kinds of denial") ||
			!strings.Contains(text, "w1  inventory-agent (init_t) was denied") {
			t.Error(text)
		}
	})
}

func TestAWrongLabelOnALayersProgramFails(t *testing.T) {
	for program, test := range map[string]struct{ record, message string }{
		"/usr/local/bin/inventory-agent-v2": {connectRecord, "inventory-agent-v2 runs in systemd's own domain"},
		"/usr/bin/kubelet":                  {executeRecord, "/usr/bin/kubelet has no label"},
	} {
		inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
			l.machines[1].programs = []string{program}
			l.boots["w1"] = denying(fromAudit(test.record))
			wantFailure(t, l.test(), "w1 checks selinux assertion", test.message, test.record, 60)
		})
	}
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.machines[1].programs = []string{"/usr/bin/chronyd"} // it is in a domain of its own
		l.boots["w1"] = denying(fromAudit(readRecord))
		wantPass(t, l.test())
	})
}

func TestFailuresQuoteTheDenialsThatMayExplainThem(t *testing.T) {
	for name, test := range map[string]struct {
		unit, says, record string
		seconds            int // from the denial to the failure
		quoted             bool
	}{
		"the same process": {"time.service", "cannot start", readRecord, 100, true},
		"the same program": {"inventory-agent-v2.service", "cannot start", connectRecord, 100, true},
		"the same file":    {"site.service", "cannot run /usr/bin/kubelet: Permission denied", executeRecord, 100, true},
		"a recent one":     {"site.service", "cannot start", connectRecord, 5, true},
		"an old one":       {"site.service", "cannot start", connectRecord, 100, false},
	} {
		inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
			l.answers["w1"] = map[string]reply{"ActiveState": {output: "failed\n"}}
			l.boots["w1"] = after(func(f *fake) {
				f.log(fromKernel(kernelLead + hwdbRecord))
				f.wait(60)
				f.log(fromAudit(test.record))
				f.wait(test.seconds)
				f.says(test.unit, test.says)
				f.failed(test.unit)
			})
			r := l.test()
			wantFailure(t, r, "w1 kubelet units unit-failed", test.unit, test.says, 200)
			lines := strings.Join(r.Failure.Lines, "\n")
			if strings.Contains(lines, test.record) != test.quoted ||
				strings.Contains(lines, "SELinux") != test.quoted || strings.Contains(lines, "hwdb") {
				t.Errorf("%s:\n%s", name, lines)
			}
		})
	}
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.boots["w1"] = after(func(f *fake) {
			f.log(fromAudit(connectRecord))
			f.wait(600)
			f.log(entry{Identifier: "site", Priority: "3", Message: "still waiting"})
		})
		wantFailure(t, l.test(), "w1 kubelet ready timeout", "", connectRecord, 1801)
	})
}

func TestAFloodOfDenialsIsBounded(t *testing.T) {
	h := newHistory()
	for i := range 3 * maxDenials {
		h.noteDenial(fromAudit(strings.Replace(readRecord, "ntp.keys", fmt.Sprint(i), 1)))
	}
	if all := h.denials(); len(all) != maxDenials || all[len(all)-1].Object != fmt.Sprint("/etc/site/", 3*maxDenials-1) {
		t.Errorf("kept %d, and last %v", len(all), all[len(all)-1])
	}
}

// Fedora's policy goes by the label of the program that systemd starts: a shell's leads to initrc_t.
func TestTheProbeIsNotStartedAsAShell(t *testing.T) {
	started := 0
	for _, text := range probeCredentials(nil) {
		if strings.HasPrefix(text, "/run/systemd/system/imgforge-probe-") && strings.Contains(text, "\nExecStart=/usr/bin/env ") {
			started++
		}
	}
	if started != 2 {
		t.Errorf("%d of the probe's 2 units start through env", started)
	}
}
