//go:build real

package kube_test

import (
	"regexp"
	"strings"
)

// differences lists all in which a master differs from what kubeadm writes, as
// "PATH: OURS | THEIRS". A * stands for any text within one of the two sides.
var differences = []struct {
	reason   string
	patterns []string
}{
	{"SELinux stays enforcing, and lets no ordinary container use the control plane's files", []string{
		"Pod/*.spec.securityContext.seLinuxOptions.type: spc_t |",
		"file patches/*.yaml: -rw------- |",
	}},
	{"/usr is read-only", []string{
		"KubeletConfiguration.volumePluginDir: /var/lib/kubelet/volumeplugins |",
		"Pod/kube-controller-manager.*.command[--flex-volume-plugin-dir]: /var/lib/kubelet/volumeplugins |",
		"Pod/kube-controller-manager.*[flexvolume-dir].*: /var/lib/kubelet/volumeplugins | /usr/libexec/*",
	}},
	{"systemd-resolved always runs; kubeadm sets the same where it finds it running", []string{
		"KubeletConfiguration.resolvConf: /run/systemd/resolve/resolv.conf |",
	}},
	{"Secrets are encrypted at rest, and requests are audited", []string{
		"Pod/kube-apiserver.*.command[--encryption-provider-config]: * |",
		"Pod/kube-apiserver.*.command[--audit-*]: * |",
		"Pod/kube-apiserver.*[apiserver-config].*: * |",
		"Pod/kube-apiserver.*[audit-log].*: * |",
		"file apiserver/*.yaml: -rw------- |",
	}},
	{"the secure defaults of docs/reference/hardening.md", []string{
		"Pod/kube-*.command[--profiling]: false |",
		"Pod/*.command[--tls-min-version]: * |",
		"Pod/kube-apiserver.*.command[--service-account-extend-token-expiration]: false |",
		"Pod/kube-apiserver.*.command[--authentication-config]: * |",
		"Pod/kube-apiserver.*.command[--admission-control-config-file]: * |",
		"Pod/etcd.*.command[--feature-gates]: InitialCorruptCheck=true,CompactHashCheck=true | InitialCorruptCheck=true",
		"KubeletConfiguration.enable*Handler: false |",
		"KubeletConfiguration.seccompDefault: true |",
		"KubeletConfiguration.tlsMinVersion: VersionTLS13 |",
		"file kubelet.conf.d/00-imgforge-defaults.conf: -rw------- |",
	}},
	{"etcd allows the step to its next minor only from a later patch than kubeadm's", []string{
		"Pod/etcd.*.image: */etcd:v3.6.14 | */etcd:3.6.5-0",
		"image */etcd:v3.6.14: listed |",
		"image */etcd:3.6.5-0:  | listed",
	}},
	{"masters boot apart, so etcd counts as started before it has a quorum",
		[]string{"Pod/etcd.*.startupProbe.httpGet.path: /livez | /readyz"}},
	{"an API server stops without a failed request", []string{"Pod/kube-apiserver.*.command[--shutdown-*]: * |"}},
	{"etcd must never start without data", []string{"Pod/etcd.*.command[--initial-cluster-state]: existing |"}},
	{"a node with a slow clock must accept the certificates", []string{"* hours backdated: 48 | 0"}},
	{"the API server's kubelet client has rights on kubelets alone, as in newer kubeadm", []string{
		"pki/apiserver-kubelet-client.crt subject: " +
			"CN=kube-apiserver-kubelet-client | CN=kube-apiserver-kubelet-client,O=kubeadm:cluster-admins",
	}},
	{"a master is reached on loopback, and at its address in either family", []string{
		"pki/apiserver.crt SAN localhost: listed |",
		"pki/apiserver.crt SAN 127.0.0.1: listed |",
		"pki/apiserver.crt SAN ::1: listed |",
		"pki/*.crt SAN 192.0.2.11: listed |",
	}},
	{"etcd's loopback address is 127.0.0.1 in every cluster", []string{
		"Pod/etcd.*.command[--listen-client-urls]: " +
			"https://127.0.0.1:2379,https://[2001:db8::11]:2379 | https://[::1]:2379,https://[2001:db8::11]:2379",
		"Pod/kube-apiserver.*.command[--etcd-servers]: https://127.0.0.1:2379 | https://[::1]:2379",
	}},
	{"probes follow --secure-port, where kubeadm's would fail",
		[]string{"Pod/kube-scheduler.*.ports[probe-port].containerPort: 10300 | 10259"}},
	{"the kubelet starts in the rotating layout that kubeadm moves it to later, with one kubeconfig for all nodes", []string{
		"kubelet.conf Config.*s[kubelet*].*: * |",
		"kubelet.conf Config.*s[system:node:m1*].*:  | *",
		"kubelet.conf Config.current-context: kubelet@* | system:node:m1@*",
		"file bootstrap-kubelet.conf: -rw------- |",
		"file pki/kubelet-client.pem: -rw------- |",
	}},
	{"a node's own kubelet settings must outlive kubeadm upgrade",
		[]string{"file kubelet.conf.d/50-imgforge.conf: -rw------- |"}},
	{"kubeadm must find its configuration while the API is down", []string{"file kubeadm.yaml: -rw------- |"}},
	{"newer kube-proxy warns unless its mode is stated", []string{"ConfigMap/kube-proxy.*.mode: iptables |"}},
	{"kubeadm spells out a default", []string{
		"DaemonSet/kube-proxy.spec.updateStrategy.type:  | RollingUpdate",
		"Deployment/coredns.spec.strategy.type:  | RollingUpdate",
		"Deployment/coredns.*Probe.httpGet.scheme:  | HTTP",
		"Deployment/coredns.*.livenessProbe.successThreshold:  | 1",
		"Service/kube-dns.spec.ports[dns*].targetPort:  | 53",
		"Service/kube-dns.spec.ports[metrics].targetPort:  | 9153",
		"KubeletConfiguration.healthzBindAddress:  | 127.0.0.1",
		"KubeletConfiguration.healthzPort:  | 10248",
	}},
}

// intended reports whether a difference is listed, and notes the patterns that it matches.
func intended(line string, seen map[string]bool) (listed bool) {
	for _, d := range differences {
		for _, pattern := range d.patterns {
			if regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^|]*`) + "$").
				MatchString(strings.TrimSpace(line)) {
				seen[pattern], listed = true, true
			}
		}
	}
	return listed
}
