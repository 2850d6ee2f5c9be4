package kube

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/profiles"
)

// This file has the secure defaults that kubeadm lacks. Those that could stop a running cluster's workloads apply only with
// `hardened`.

const (
	tls13 = "VersionTLS13"

	authenticationFile = apiServerDir + "/authentication.yaml"
	// AdmissionFile sets the default level of Pod Security.
	AdmissionFile = apiServerDir + "/admission.yaml"

	// KubeletDefaults is the drop-in that comes before every other.
	KubeletDefaults = configDir + "/kubelet.conf.d/00-imgforge-defaults.conf"
)

// servingFlags returns the flags that the API server, the controller manager and the scheduler share.
func (c *Cluster) servingFlags() map[string]string {
	flags := map[string]string{"profiling": "false"}
	if c.Hardened {
		flags["tls-min-version"] = tls13
	}
	return flags
}

func (c *Cluster) etcdSecurityFlags() map[string]string {
	flags, user := map[string]string{}, c.File.Etcd.ExtraArgs
	if !c.Hardened {
		return flags
	}
	// The members compare their data after each compaction, and stop taking writes if it differs.
	if c.etcdHasFeatureGates() {
		flags["feature-gates"] = "InitialCorruptCheck=true,CompactHashCheck=true"
	} else {
		flags["experimental-compact-hash-check-enabled"] = "true"
	}
	if !user["cipher-suites"].IsSet() && !user["tls-max-version"].IsSet() { // etcd refuses either beside it
		flags["tls-min-version"] = "TLS1.3"
	}
	return flags
}

func (c *Cluster) apiServerSecurityFlags() map[string]string {
	flags := c.servingFlags()
	if c.Hardened {
		flags["service-account-extend-token-expiration"] = "false"
	}
	if c.project.PKI.KubeletServing {
		flags[verifyKubeletsFlag] = pkiDir + "/ca.crt"
	}
	if c.limitsAnonymous() {
		flags["authentication-config"] = authenticationFile
	}
	if c.configuresAdmission() {
		flags["admission-control-config-file"] = AdmissionFile
	}
	return flags
}

// limitsAnonymous reports whether imgforge's file decides on anonymous requests.
// The API server takes only one such file, and refuses it beside the flags that it replaces.
func (c *Cluster) limitsAnonymous() bool {
	return c.Hardened && !slices.ContainsFunc(slices.Collect(maps.Keys(c.File.APIServer.ExtraArgs)), func(flag string) bool {
		return flag == "authentication-config" || flag == "anonymous-auth" || strings.HasPrefix(flag, "oidc-")
	})
}

func (c *Cluster) configuresAdmission() bool {
	return c.PodSecurity != profiles.Privileged && !c.File.APIServer.ExtraArgs["admission-control-config-file"].IsSet()
}

func (c *Cluster) apiServerSecurityFiles() (files []ignition.File) {
	if c.limitsAnonymous() {
		text := execute("authentication.yaml", c.authenticationAPIVersion())
		files = append(files,
			from(c.File.Hardened.Pos, file(authenticationFile, 0o600, text, "limits anonymous requests to the health paths")))
	}
	if c.configuresAdmission() {
		text := execute("admission.yaml", c.PodSecurity)
		files = append(files, from(c.File.PodSecurity.Pos, file(AdmissionFile, 0o600, text, "the default Pod Security level")))
	}
	return files
}

var enforcedLevel = regexp.MustCompile(`(?m)^ +enforce: (\w+)$`)

// PodSecurityIn returns the level that a rendered AdmissionFile enforces, or "".
func PodSecurityIn(text string) string {
	if found := enforcedLevel.FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

// kubeletDefaults returns a drop-in with the defaults that depend on other settings. The kubelet exits if they disagree, so
// each group is left out if the user sets one of the settings that it depends on.
func (c *Cluster) kubeletDefaults(n *profiles.Node) []ignition.File {
	if !c.Hardened {
		return nil
	}
	userSets := func(fields ...string) bool {
		for _, level := range n.Kubelet {
			if slices.ContainsFunc(fields, func(field string) bool { return yamlfile.Lookup(level.Value, field) != nil }) {
				return true
			}
		}
		return false
	}
	text := "apiVersion: " + kubeletAPIVersion + "\nkind: " + kubeletKind + "\n"
	if !userSets("shutdownGracePeriod", "shutdownGracePeriodCriticalPods", "shutdownGracePeriodByPodPriority") {
		text += "shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 10s\n"
	}
	if !userSets("reservedMemory") {
		memory := "384Mi"
		if n.Role.Master {
			memory = "512Mi"
		}
		text += "systemReserved: {cpu: 50m, memory: " + memory + ", ephemeral-storage: 1Gi, pid: \"1000\"}\n"
	}
	return []ignition.File{from(c.File.Hardened.Pos,
		file(KubeletDefaults, 0o600, text, "graceful shutdown, and resources for the OS"))}
}
