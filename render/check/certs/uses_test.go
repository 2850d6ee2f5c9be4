package certs_test

import (
	"crypto/x509"
	"fmt"
	"slices"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/certs"
	"github.com/imgforge/imgforge/render/check/checktest"
	"github.com/imgforge/imgforge/render/check/kubernetes/kubetest"
)

func staticPod(container, spec string) string {
	return file("/etc/kubernetes/manifests/probe.yaml", 0o644, kubetest.Pod(container, spec))
}

const (
	mount  = "\nvolumeMounts: [{name: v, mountPath: /tls}]"
	volume = "volumes: [{name: v, hostPath: {path: /etc/probe}}]"
)

func TestMissingFiles(t *testing.T) {
	ca := authority("Site")
	caFile := file("/etc/probe/ca.crt", 0o644, ca.crt)
	const curl = "ExecStart=/usr/bin/curl --cacert /etc/probe/ca.crt https://far.example"
	run(t, []testCase{
		{Name: "a unit's flag", Role: kubetest.Stock, More: service(curl),
			Want: list("error certificate-missing | --cacert | /etc/probe/ca.crt")},
		{Name: "written", Files: list(caFile), More: service(curl)},
		{Name: "made at boot",
			More: service("ExecStartPre=/usr/bin/openssl req -x509 -out /etc/probe/ca.crt -keyout /etc/probe/ca.key\n" + curl)},
		{Name: "awaited",
			More: kubetest.Unit("probe.service", "[Unit]\nConditionPathExists=/etc/probe/ca.crt\n[Service]\n"+curl)},
		{Name: "the system's bundle",
			More: service("ExecStart=/usr/bin/curl --cacert /etc/pki/tls/certs/ca-bundle.crt https://far.example")},
		{Name: "a script",
			Files: list(file("/usr/local/bin/probe", 0o755, "#!/bin/sh\ncurl --cert /etc/probe/a.pem https://far.example")),
			More:  service("ExecStart=/usr/local/bin/probe"),
			Want:  list("error certificate-missing | curl --cert | /etc/probe/a.pem")},
		{Name: "variables and credentials",
			More: service("Environment=SSL_CERT_FILE=/etc/probe/a KUBECONFIG=/etc/probe/config API_KEY=/x/y\n" +
				"LoadCredential=k:/etc/probe/k.key\nExecStart=/usr/bin/true"), Want: list(
				"error certificate-missing | SSL_CERT_FILE | /etc/probe/a", "error certificate-missing | "+
					"KUBECONFIG | /etc/probe/config", "error certificate-missing | LoadCredential | k.key")},
		{Name: "copied", More: service("ExecStart=/usr/bin/cp /etc/probe/ca.crt /etc/pki/ca-trust/source/anchors/"),
			Want: list("error certificate-missing | cp | /etc/probe/ca.crt")},
		{Name: "podman",
			More: service("ExecStart=/usr/bin/podman run -v /etc/probe:/tls:ro example.org/a:1 --cert=/tls/a.crt " +
				"--ca=/in/image.crt"), Want: list("error certificate-missing | podman | /etc/probe/a.crt on the node")},
		{Name: "a quadlet",
			Files: list(file("/etc/containers/systemd/a.container", 0o644,
				"[Container]\nImage=example.org/a:1\nVolume=/etc/probe/a.crt:/a.crt:ro\n[Install]\nWantedBy=multi-user.target")),
			Want: list("error certificate-missing | Volume= | /etc/probe/a.crt")},
		{Name: "the kubelet's flag", More: args("--tls-cert-file /etc/probe/a --config-dir=/etc/probe/more"),
			Want: list("error certificate-missing | --tls | /etc/probe/a", "error missing-config | --tls | /etc/probe/more")},
		{Name: "the kubelet's field", Cluster: "kubelet: {authentication: {x509: {clientCAFile: /etc/probe/ca.crt}}}",
			Want: list("error certificate-missing | clientCAFile | /etc/probe/ca.crt")},
		{Name: "a field that a flag overrides", Role: "worker",
			Project: map[string]string{"profiles/worker.yaml": "version: 1\nbutane: [../site.bu]\n" +
				"kubelet: {authentication: {x509: {clientCAFile: /absent.crt}}}"},
			More: args("--client-ca-file=/etc/kubernetes/pki/ca.crt")},
		{Name: "through a volume",
			Files: list(caFile, staticPod("args: [--ca=/tls/ca.crt, --tls-cert-file=/tls/a.crt]"+mount, volume)),
			Want:  list("error certificate-missing | args: | /etc/probe/a.crt")},
		{Name: "through a subPath", Files: list(caFile,
			staticPod("args: [--ca=/ca.crt]\nvolumeMounts: [{name: v, mountPath: /ca.crt, subPath: ca.crt}]", volume))},
		{Name: "in an emptyDir", Files: list(staticPod("args: [--ca=/tls/ca.crt]"+mount, "volumes: [{name: v, emptyDir: {}}]"))},
		{Name: "no volume",
			Files: list(caFile, file("/etc/probe/a.ini", 0o644, "a"),
				staticPod("args: [--ca=/etc/probe/ca.crt, --config, /etc/probe/a.ini, "+
					"--roots=/etc/ssl/cert.pem, --cert=/app/a.crt]", "")), Want: list(
				"error pod-path | args: | /etc/probe/ca.crt", "error pod-path | args: | /etc/probe/a.ini",
				"warning pod-path | args: | /app/a.crt")},
		{Name: "extraArgs", Files: list(caFile),
			Cluster: "kubernetes:\n  apiServer:\n    extraArgs:\n      oidc-ca-file: /etc/probe/ca.crt\n" +
				"      token-auth-file: /etc/kubernetes/pki/tokens.csv\n      audit-log-path: /var/log/a.log", Want: list(
				"error pod-path | oidc-ca-file | extraVolumes", "error missing-config | token-auth-file | tokens.csv")},
		{Name: "extraVolumes", Files: list(caFile), Cluster: "kubernetes:\n  apiServer:\n" +
			"    extraArgs: {oidc-ca-file: /etc/probe/ca.crt}\n    extraVolumes: [{name: p, hostPath: /etc/probe}]"},
		{Name: "containerd's hosts",
			Files: list(file("/etc/containerd/certs.d/r.example/hosts.toml", 0o644,
				"# ca = \"/old.crt\"\nca = \"ca.crt\"\nclient = [[\"/etc/probe/a.cert\"]]")), Want: list(
				"error certificate-missing | ca = \"ca.crt | r.example/ca.crt", "error certificate-missing | client = | a.cert")},
		{Name: "any settings", Files: list(file("/etc/web/web.conf", 0o644, "ssl_certificate /etc/web/a.crt;")),
			Want: list("warning certificate-missing | ssl_certificate | /etc/web/a.crt")},
	})
}

func TestServers(t *testing.T) {
	ca, foreign := authority("Site"), authority("Other")
	const pki = "/etc/kubernetes/pki/"
	ours := map[string]string{"ca.crt": ca.crt, "ca.key": ca.key}
	const ourCA, ourEtcdCA = "pki: {ca: {certificate: ca.crt, key: ca.key}}", "pki: {etcdCA: {certificate: ca.crt, key: ca.key}}"
	names := []string{kubetest.Master, "10.96.0.1", "kubernetes.default.svc"}
	serving := args("--tls-cert-file=/etc/probe/a.crt --tls-private-key-file=/etc/probe/b.key")
	own := ca.issue("kubelet", hosts(kubetest.Master))
	kubelet := func(crt, key string) []string {
		return list(file("/etc/probe/a.crt", 0o644, crt), file("/etc/probe/b.key", 0o600, key))
	}
	run(t, []testCase{
		{Name: "the kubelet's own pair", Files: kubelet(own.crt, own.key), More: serving},
		{Name: "paired by flags", Files: kubelet(own.crt, ca.key), More: serving,
			Want: list("error key-mismatch | b.key | /etc/probe/a.crt")},
		{Name: "swapped", Files: list(file("/etc/probe/a.crt", 0o600, own.key), file("/etc/probe/b.key", 0o600, own.crt)),
			More: serving, Want: list(
				"error certificate-unreadable | --tls | a.crt holds a private key",
				"error certificate-unreadable | --tls | b.key holds a certificate")},
		{Name: "the kubelet's address", Role: "worker", Files: kubelet(own.crt, own.key),
			More: serving, Want: list("warning certificate-name | --tls | " + kubetest.Worker)},
		{Name: "two of imgforge's that do not match",
			More: args("--tls-cert-file=" + pki + "apiserver.crt --tls-private-key-file=" + pki + "ca.key"),
			Want: list("error key-mismatch | --tls | ca.key")},
		{Name: "the kubelet's clients", Role: "worker", Files: list(file("/etc/probe/ca.crt", 0o644, ca.crt)),
			More: args("--client-ca-file=/etc/probe/ca.crt"), Want: list("warning certificate-signer | --client | kubectl logs")},
		{Name: "the API server's own pair", Cluster: ourCA, Project: ours,
			Files: ca.issue("api", hosts(names...)).at(pki + "apiserver")},
		{Name: "the service's address", Cluster: ourCA, Project: ours, Files: ca.issue("api", hosts(names[0], names[2])).
			at(pki + "apiserver"), Want: list("error certificate-name | apiserver.crt | 10.96.0.1")},
		{Name: "etcd's own pair", Cluster: ourEtcdCA, Project: ours,
			Files: ca.issue("etcd", hosts(kubetest.Master, "127.0.0.1")).at(pki + "etcd/server")},
		{Name: "etcd's loopback", Cluster: ourEtcdCA, Project: ours, Files: ca.issue("etcd", hosts(kubetest.Master)).
			at(pki + "etcd/server"), Want: list("error certificate-name | server.crt | 127.0.0.1")},
		{Name: "a peer that is no client", Cluster: ourEtcdCA, Project: ours,
			Files: ca.issue("etcd", hosts(kubetest.Master), only(x509.ExtKeyUsageServerAuth)).
				at(pki + "etcd/peer"), Want: list("error certificate-signer | peer.crt | clientAuth")},
		{Name: "etcd's client", Files: foreign.issue("client").at(pki + "apiserver-etcd-client"),
			Want: list("error certificate-signer | client.crt | etcd refuses")},
		{Name: "the wrong authority in a flag", Cluster: "kubernetes: {apiServer: {extraArgs: {etcd-cafile: " + pki + "ca.crt}}}",
			Want: list("error certificate-signer | etcd-cafile | refuses etcd")},
		{Name: "the tokens' key", Files: list(file(pki+"sa.key", 0o600, foreign.key)),
			Want: list("error key-mismatch | sa.key | sa.pub")},
		{Name: "only the certificate is replaced", Files: list(file(pki+"etcd/healthcheck-client.crt", 0o644, foreign.crt)),
			Want: list("error key-mismatch | healthcheck | healthcheck-client.key")},
		{Name: "etcd from variables", Role: kubetest.Stock, Files: own.at("/etc/probe/a"),
			More: service("Environment=ETCD_CERT_FILE=/etc/probe/a.crt ETCD_ADVERTISE_CLIENT_URLS=https://[2001:db8::1]:2379\n" +
				"ExecStart=/usr/local/bin/etcd"),
			Want: list("error certificate-name | ETCD_CERT_FILE | 2001:db8::1")},
		{Name: "any server",
			Files: own.at("/etc/probe/a", staticPod("args: [--listen=192.0.2.7:443, --cert=/tls/a.crt, --key=/tls/a.key]"+mount,
				volume)), Want: list("warning certificate-name | args: | 192.0.2.7")},
	})
}

func TestReplacedAuthority(t *testing.T) {
	findings, _ := testCase{Files: authority("Other").at("/etc/kubernetes/pki/ca")}.Check(t, certs.Rules)
	if !findings.HasErrors() || slices.ContainsFunc(findings,
		func(f diag.Finding) bool { return f.Rule != "certificate-signer" || f.File != checktest.Fragment }) {
		t.Errorf("want only signers at fault, in the fragment:\n%s", findings)
	}
}

func TestBuiltInRolesAreClean(t *testing.T) {
	middle := authority("Root").issue("Middle", asAuthority)
	for i, more := range []string{
		"payload: download",
		"pki: {ca: {certificate: ca.crt, key: ca.key}}\nkubernetes: {runtime: containerd, version: 1.32.0}",
		"payload: extension\nkubernetes: {endpoint: 192.0.2.10, vip: true, version: 1.37.0}\n" +
			"network: {gateway: 192.0.2.1, dns: [192.0.2.1]}\nnodes:\n" + masters,
	} {
		// An unrelated file of the user's makes the rules look at more.
		files := map[string]string{"cluster.yaml": "version: 1\nbutane: [site.bu]\n" + more,
			"ca.crt": middle.crt, "ca.key": middle.key,
			"site.bu": checktest.Butane("storage:\n  files:\n" + file("/etc/a.crt", 0o644, middle.issue(fmt.Sprint(i)).crt))}
		if findings := checktest.Project(t, certs.Rules, files); len(findings) > 0 {
			t.Errorf("%s\n%s", more, findings)
		}
	}
}

const masters = `  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: m2, role: master, address: 192.0.2.12/24}
  - {name: m3, role: master, address: 192.0.2.13/24}
`
