//go:build real

package kube_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

// anonymousStatus returns the HTTP status that a request without a credential gets.
func (m machine) anonymousStatus(t *testing.T, path string) string {
	t.Helper()
	return m.run(t, "curl", "--silent", "--insecure", "--output", "/dev/null",
		"--write-out", "%{http_code}", "https://127.0.0.1:6443"+path)
}

// refusal returns what kubectl says as it fails, or "" if it succeeds.
func (m machine) refusal(user, args string) string {
	if _, err := m.try(kubectl(user, args)...); err != nil {
		return err.Error()
	}
	return ""
}

func checkSecureDefaults(t *testing.T, m machine) {
	for path, want := range map[string]string{
		"/livez": "200", "/readyz": "200", "/healthz": "200",
		"/version": "401", "/api": "401", "/api/v1/namespaces/kube-public/configmaps/cluster-info": "401",
	} {
		if got := m.anonymousStatus(t, path); got != want {
			t.Errorf("an anonymous request for %s gets %s, want %s", path, got, want)
		}
	}
	for _, port := range []string{"6443", "10257", "10259"} {
		server := " --insecure-skip-tls-verify --server=https://127.0.0.1:" + port
		m.admin(t, "get --raw=/metrics"+server)
		contains(t, m.refusal("admin", "get --raw=/debug/pprof/cmdline"+server), "NotFound")
		if _, err := m.try("curl", "--silent", "--insecure", "--tls-max",
			"1.2", "https://127.0.0.1:"+port+"/healthz"); err == nil {
			t.Errorf("port %s speaks TLS 1.2", port)
		}
	}

	const privileged = "run probe --image=pause --privileged --dry-run=server --namespace="
	m.admin(t, "create namespace trusted")
	m.admin(t, "label namespace trusted pod-security.kubernetes.io/enforce=privileged")
	accounts := m.start(t, kubectl("admin", "get serviceaccounts --namespace=trusted --watch --output=name")...)
	accounts.says(t, "serviceaccount/default")
	contains(t, m.refusal("admin", privileged+"default"), `violates PodSecurity "baseline:latest"`)
	m.admin(t, privileged+"kube-system")
	m.admin(t, privileged+"trusted")
	m.admin(t, "run probe --image=pause --dry-run=server")

	var changes []string
	for line := range strings.Lines(m.read(t, "/var/log/kube-apiserver/audit.log")) {
		if strings.Contains(line, `"username":"kubernetes-super-admin"`) && !strings.Contains(line, `"verb":"get"`) {
			changes = append(changes, line)
		}
	}
	if len(changes) != 1 || !strings.Contains(changes[0], "kubeadm:cluster-admins") {
		t.Errorf("system:masters must only create the administrators' binding, but did:\n%.2000s", changes)
	}
}

func checkRevokedAdmin(t *testing.T, m machine) {
	m.admin(t, "delete clusterrolebinding kubeadm:cluster-admins")
	apply := m.startUnit(t, applyUnit)
	apply.says(t, "admin.conf has no rights")
	contains(t, m.refusal("admin", "get nodes"), "Forbidden")
	m.run(t, kubectl("super-admin",
		"create clusterrolebinding kubeadm:cluster-admins --clusterrole=cluster-admin --group=kubeadm:cluster-admins")...)
	apply.until(t, "the rights to return", m.prints("m1", kubectl("admin", "get nodes")...))
}

// TestRealHardeningByHand has the settings that a security guide tells users to add.
func TestRealHardeningByHand(t *testing.T) {
	t.Parallel()
	m := newNetwork(t).boot(t, nodetest.Render(t, nodetest.Project(t, map[string]string{
		"cluster.yaml": `
version: 1
butane: [site.bu]
kubernetes:
  version: 1.34.3
  apiServer:
    extraArgs:
      enable-admission-plugins: EventRateLimit,AlwaysPullImages
      admission-control-config-file: /etc/kubernetes/apiserver/own-admission.yaml
      authorization-config: /etc/kubernetes/apiserver/authorization.yaml
  controllerManager: {extraArgs: {controllers: -ttl-controller}}
  etcd: {extraArgs: {feature-gates: StopGRPCServiceOnDefrag=true}}
`,
		"site.bu": `
variant: fcos
version: 1.5.0
storage:
  files:
    - path: /etc/kubernetes/apiserver/authorization.yaml
      contents:
        inline: |
          apiVersion: apiserver.config.k8s.io/v1
          kind: AuthorizationConfiguration
          authorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}]
    - path: /etc/kubernetes/apiserver/own-admission.yaml
      contents:
        inline: |
          apiVersion: apiserver.config.k8s.io/v1
          kind: AdmissionConfiguration
          plugins:
            - name: EventRateLimit
              configuration:
                apiVersion: eventratelimit.admission.k8s.io/v1alpha1
                kind: Configuration
                limits: [{type: Server, qps: 50, burst: 100}]
            - name: PodSecurity
              configuration:
                apiVersion: pod-security.admission.config.k8s.io/v1
                kind: PodSecurityConfiguration
                defaults: {enforce: baseline}
                exemptions: {namespaces: [kube-system]}
`}))["master"], "192.0.2.77/24")
	m.startControlPlane(t)
	apply := m.startUnit(t, applyUnit)
	apply.says(t, applied)
	apply.until(t, "the controllers to make CoreDNS's pod", m.prints("Always",
		kubectl("admin", "get pods --namespace=kube-system --output=jsonpath={.items[*].spec.containers[*].imagePullPolicy}")...))

	register(t, m, "w1")
	contains(t,
		m.refusal("admin", "label node w1 node-role.kubernetes.io/control-plane= --as-group=system:nodes --as=system:node:w1"),
		"not allowed to modify labels")
	contains(t, m.run(t, "curl", "--silent", "http://127.0.0.1:2381/metrics"),
		`etcd_server_feature_enabled{name="InitialCorruptCheck",stage="ALPHA"} 1`,
		`etcd_server_feature_enabled{name="StopGRPCServiceOnDefrag",stage="ALPHA"} 1`)
}
