package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/check/model"
)

// This file has the rules on settings that are each valid alone, but conflict with one another.

// number returns a numeric setting and its value. If it is not set or is no number, the value is the program's default,
// standard.
func (p *Process) number(name string, standard int64) (Flag, int64) {
	f, _ := p.Get(name)
	value, err := strconv.ParseInt(f.Text, 0, 64)
	if err != nil {
		return Flag{}, standard
	}
	return f, value
}

// userPlace returns the place of the first of the settings that the user wrote, or else that of the very first.
func userPlace(settings ...Flag) diag.Pos {
	for _, f := range settings {
		if f.Own {
			return f.Pos
		}
	}
	return settings[0].Pos
}

func checkEtcdTimers(n *model.Node, p *Process) {
	const longestElection = 50_000 // milliseconds
	heartbeatFlag, heartbeat := p.number("heartbeat-interval", 100)
	electionFlag, election := p.number("election-timeout", 1000)
	if 5*heartbeat > election || election > longestElection {
		n.Report(diag.Errorf(userPlace(electionFlag, heartbeatFlag), "conflicting-settings",
			"etcd exits at once: "+
				"its election-timeout (%d) must be at least five times its heartbeat-interval (%d), and at most %d",
			election, heartbeat, longestElection).
			WithHint("set both, such as 250 and 2500 for slow disks"), p.Subject)
	}
}

// etcdGates are the feature gates that took the place of a flag in etcd 3.6.
var etcdGates = map[string]string{
	"experimental-compact-hash-check-enabled":        "CompactHashCheck",
	"experimental-enable-lease-checkpoint":           "LeaseCheckpoint",
	"experimental-enable-lease-checkpoint-persist":   "LeaseCheckpointPersist",
	"experimental-initial-corrupt-check":             "InitialCorruptCheck",
	"experimental-stop-grpc-service-on-defrag":       "StopGRPCServiceOnDefrag",
	"experimental-txn-mode-write-with-shared-buffer": "TxnModeWriteWithSharedBuffer",
}

// checkEtcdPairs finds pairs of flags that etcd refuses together. One of the two may be a flag that imgforge sets.
func checkEtcdPairs(n *model.Node, p *Process) {
	refuse := func(f Flag, other, hint string) {
		n.Report(diag.Errorf(f.Pos, "conflicting-settings", "etcd exits at once: it takes no %s beside %s", f.Label, other).
			WithHint("%s", hint), p.Subject)
	}
	gates, _ := p.Get("feature-gates")
	oldestTLS, _ := p.Get("tls-min-version")
	for _, f := range p.Flags {
		newName, isExperimental := strings.CutPrefix(f.Name, "experimental-")
		_, hasNewName := p.Get(newName)
		switch gate := etcdGates[f.Name]; {
		case gate != "" && strings.Contains(gates.Text, gate):
			refuse(f, "the feature gate "+gate,
				"remove the flag: from etcd 3.6, `feature-gates: "+gate+"="+cmp.Or(f.Text, "true")+"` does the same")
		case isExperimental && hasNewName:
			refuse(f, "--"+newName, "from etcd 3.6, write "+newName+" in its place")
		case f.Name == "cipher-suites" && f.Text != "" && oldestTLS.Text == "TLS1.3":
			refuse(f, "--tls-min-version=TLS1.3", "remove one of them: the ciphers of TLS 1.3 cannot be chosen")
		}
	}
}

func checkKubeletAgreement(n *model.Node, k *KubeletProcess) {
	findings := slices.Concat(k.validateShutdown(), k.validateImageGC())
	if n.IsKubernetes() {
		findings = slices.Concat(findings, k.validateKernelDefaults(n.Spec), k.validateServingCertificate(n.Project))
	}
	for _, f := range findings {
		n.Report(model.WarnIf(k.partial, f), kubeletUnit)
	}
}

func (k *KubeletProcess) validateShutdown() diag.List {
	totalFlag, _ := k.Get("shutdown-grace-period")
	criticalFlag, _ := k.Get("shutdown-grace-period-critical-pods")
	total, _ := time.ParseDuration(totalFlag.Text) // another rule reports what is no duration
	critical, _ := time.ParseDuration(criticalFlag.Text)
	if byPriority, set := k.Get("shutdown-grace-period-by-pod-priority"); set && (total > 0 || critical > 0) {
		return diag.List{diag.Errorf(byPriority.Pos, "conflicting-settings",
			"the kubelet exits at once: it takes no shutdownGracePeriodByPodPriority beside a shutdownGracePeriod").
			WithHint("set shutdownGracePeriod and shutdownGracePeriodCriticalPods to 0s")}
	}
	if critical > total {
		return diag.List{diag.Errorf(userPlace(criticalFlag, totalFlag), "conflicting-settings",
			"the kubelet exits at once: shutdownGracePeriodCriticalPods (%s) is a part of shutdownGracePeriod (%s), "+
				"and cannot be longer", critical, total).
			WithHint("set both, such as 10s and 30s")}
	}
	return nil
}

func (k *KubeletProcess) validateImageGC() diag.List {
	lowFlag, low := k.number("image-gc-low-threshold", 80)
	highFlag, high := k.number("image-gc-high-threshold", 85)
	if low < high {
		return nil
	}
	return diag.List{diag.Errorf(userPlace(highFlag, lowFlag), "conflicting-settings",
		"the kubelet exits at once: "+
			"imageGCLowThresholdPercent (%d) must be less than imageGCHighThresholdPercent (%d)", low, high).
		WithHint("set both, such as 60 and 70")}
}

// kernelDefaults are the sysctls that a kubelet with protectKernelDefaults requires. The built-in base.yaml sets them, and
// a test keeps the two lists equal.
var kernelDefaults = map[string]string{
	"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1",
	"kernel.keys.root_maxkeys": "1000000", "kernel.keys.root_maxbytes": "25000000",
}

func (k *KubeletProcess) validateKernelDefaults(node *profiles.Node) (findings diag.List) {
	if _, protected := k.isOn("protect-kernel-defaults"); !protected {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(kernelDefaults)) {
		if set := node.Sysctls[name]; set.Value != kernelDefaults[name] {
			findings.Add(diag.Errorf(set.Pos, "conflicting-settings",
				"with protectKernelDefaults, the kubelet exits unless %s is %s", name, kernelDefaults[name]).
				WithHint("remove this sysctl"))
		}
	}
	return findings
}

// validateServingCertificate finds settings for the kubelet's serving certificate that would break `kubectl logs` and
// `kubectl exec`.
func (k *KubeletProcess) validateServingCertificate(p *profiles.Project) diag.List {
	const rule = "kubelet-certificate"
	request, asks := k.isOn("rotate-server-certificates")
	_, hasOwn := k.Get("tls-cert-file")
	authority := p.Kubernetes.File.APIServer.ExtraArgs["kubelet-certificate-authority"]
	switch {
	case p.PKI.KubeletServing && !asks && !hasOwn:
		at := diag.Pos{File: profiles.ClusterFileName}
		if own, set := k.Get("rotate-server-certificates"); set {
			at = own.Pos
		}
		return diag.List{diag.Errorf(at, rule,
			"the API server would refuse the certificate that this kubelet signs for itself, so `kubectl logs` and `exec` fail").
			WithHint("leave serverTLSBootstrap on, or remove pki.kubeletServingCertificates")}
	case p.PKI.KubeletServing:
	case asks && !hasOwn && !slices.ContainsFunc(p.Addons, hasApprover):
		return diag.List{diag.Errorf(request.Pos, rule,
			"nothing approves the serving certificate that the kubelet asks for, so `kubectl logs` and `exec` fail").
			WithHint("set `pki.kubeletServingCertificates: true`, put an approver of your own in addons/, "+
				"or waive this rule for %s if one comes another way", kubeletUnit)}
	case authority.Value != "" && !asks && !hasOwn:
		return diag.List{diag.Errorf(authority.Pos, rule,
			"the API server would refuse the certificate that a kubelet signs for itself, so `kubectl logs` and `exec` fail").
			WithHint("set `pki.kubeletServingCertificates: true` instead")}
	}
	return nil
}

// hasApprover reports whether an addon approves kubelets' certificates. It looks for the signer's name, which such an
// addon's ClusterRole must have.
func hasApprover(addon profiles.Addon) bool {
	return strings.Contains(addon.Text, "kubernetes.io/kubelet-serving")
}
