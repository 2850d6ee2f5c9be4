package redact_test

import (
	"errors"
	"strings"
	"testing"

	ignitionerrors "github.com/coreos/ignition/v2/config/shared/errors"
	"github.com/coreos/ignition/v2/config/v3_5/types"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/redact"
)

func TestSecretsAreHidden(t *testing.T) {
	for _, text := range []string{
		"-----BEGIN OPENSSH PRIVATE KEY-----\nsesame\n-----END OPENSSH PRIVATE KEY-----\n",
		"tls: |\n  -----BEGIN PRIVATE KEY-----\n  sesame", // cut short
		"[wifi-security]\npsk=sesame\n", "[802-1x]\nprivate-key-password=open sesame\n", "[wireguard]\nprivate-key=sesame\n", "PresharedKey = sesame",
		`HTTPS_PROXY="http://me:p@sesame@proxy.example.com:3128"`, "http://me:open/sesame@proxy.example.com:3128", "https://sesame@git.example.com/",
		"users:\n- user:\n    client-key-data: sesame\n    token: sesame\n", `{"auths": {"example.com": {"auth": "sesame"}}}`,
		"password: |\n  open\n\n  sesame\nnext: 1\n", "Environment=LEVEL=1 AWS_SECRET_ACCESS_KEY=sesame", "KEY=sesame", "secret-id: sesame", "DB_PASS='sesame'",
		"ExecStart=/usr/bin/agent --token sesame", "curl -u me:sesame example.com", "curl -H 'X-Own: Bearer sesamesesamesesame'", "  auth_pass sesame\n",
		"machine example.com login me password sesame", "me:$6$salt$sesame:19000", "https://example.com/file?X-Amz-Signature=sesame",
		"kind: Secret\nmetadata: {name: a}\nstringData:\n  config.ini: |\n    sesame\n", `{"kind": "List", "items": [{"kind": "Secret", "data": {"a": "sesame"}}]}`,
		"env:\n- name: DB_PASSWORD\n  value: sesame\n", "cat <<EOF | kubectl create -f -\nkind: Secret\ndata:\n  a: sesame\nEOF\n",
	} {
		once := redact.File("/etc/site.conf", 0o644, text)
		if strings.Contains(once, "sesame") || redact.File("/etc/site.conf", 0o644, once) != once {
			t.Errorf("%q becomes %q, and then %q", text, once, redact.File("/etc/site.conf", 0o644, once))
		}
	}
	for path, mode := range map[string]int{"/etc/site/anything": 0o640, "/etc/kubernetes/manifests/own.yaml": 0o600, "/etc/site/tls.key": 0o644, "/etc/site/api-token": 0o644, "/etc/luks/data": 0o644} {
		if got := redact.File(path, mode, "sesame\n"); got != "(hidden)\n" {
			t.Errorf("%s is shown as %q", path, got)
		}
	}
}

// Ignition fetches and parses what it is to merge before any stage that changes a disk.
func TestIgnitionRefusesTheMark(t *testing.T) {
	merged, ok := butane.Data(types.Resource{Source: new(redact.Mark)})
	if _, err := butane.Reread(merged); !ok || !errors.Is(err, ignitionerrors.ErrInvalid) {
		t.Errorf("embedded: %t, %v", ok, err)
	}
}

func TestTheRestIsShown(t *testing.T) {
	for _, text := range []string{
		"vm.swappiness = 7\n", "- --tls-private-key-file=/etc/kubernetes/pki/apiserver.key\n", "- --enable-bootstrap-token-auth=true\n", "- --authorization-mode=Node,RBAC\n",
		"- key: example.com/storage\n  value: 'true'\n", "secretName: tls\n", "image: registry.example.com:5000/a/b@sha256:0123\n", "PasswordAuthentication no\n",
		"url = https://example.com:8443/a/b\n", "key-mgmt=wpa-psk\n",
	} {
		if got := redact.File("/etc/site.conf", 0o644, text); got != text {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}
