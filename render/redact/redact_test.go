package redact_test

import (
	"errors"
	"strings"
	"testing"

	ignitionerrors "github.com/coreos/ignition/v2/config/shared/errors"
	"github.com/coreos/ignition/v2/config/v3_6/types"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render/nodetest"
	"github.com/imgforge/imgforge/render/redact"
)

// plain knows no variable.
var plain redact.Redactor

func TestSecretsAreHidden(t *testing.T) {
	for _, text := range []string{
		"-----BEGIN OPENSSH PRIVATE KEY-----\nsesame\n-----END OPENSSH PRIVATE KEY-----\n",
		"tls: |\n  -----BEGIN PRIVATE KEY-----\n  sesame", // cut short
		"psk=!sesame\nid=a\n", "psk=# open sesame\n", "password=&sesame\n  more\n",
		"password: !sesame\nport: 80\n", "password: &sesame",
		"[wifi-security]\npsk=sesame\n", "[802-1x]\nprivate-key-password=open sesame\n",
		"[wireguard]\nprivate-key=sesame\n", "PresharedKey = sesame",
		`HTTPS_PROXY="http://me:p@sesame@proxy.example.com:3128"`,
		"http://me:open/sesame@proxy.example.com:3128", "https://sesame@git.example.com/",
		"users:\n- user:\n    client-key-data: sesame\n    token: sesame\n", `{"auths": {"example.com": {"auth": "sesame"}}}`,
		"password: |\n  open\n\n  sesame\nnext: 1\n", "Environment=LEVEL=1 AWS_SECRET_ACCESS_KEY=sesame",
		"KEY=sesame", "secret-id: sesame", "DB_PASS='sesame'",
		"ExecStart=/usr/bin/agent --token sesame", "curl -u me:sesame example.com",
		"curl -H 'X-Own: Bearer sesamesesamesesame'", "  auth_pass sesame\n",
		"machine example.com login me password sesame", "me:$6$salt$sesame:19000",
		"https://example.com/file?X-Amz-Signature=sesame",
		"kind: Secret\nmetadata: {name: a}\nstringData:\n  config.ini: |\n    sesame\n",
		`{"kind": "List", "items": [{"kind": "Secret", "data": {"a": "sesame"}}]}`,
		"env:\n- name: DB_PASSWORD\n  value: sesame\n",
		"cat <<EOF | kubectl create -f -\nkind: Secret\ndata:\n  a: sesame\nEOF\n",
		// Data source names.
		"DSN=app:sesame@tcp(db:3306)/app", "app:open/sesame@unix(/run/db.sock)/app",
		"jdbc:oracle:thin:app/sesame@db:1521:x", "Server=db;Uid=app;Pwd=sesame;",
		"target app:sesame@shard.example.com",
		"netroot=iscsi:me:sesame:you:sesame@192.0.2.5::::iqn.2020-01.com.example:a", "dbPass: sesame",
		// Markup.
		"<password>sesame</password>", "<a><x:apiToken type=\"plain\">\n  sesame\n</x:apiToken></a>",
		"<password><![CDATA[<sesame>]]></password>",
		`<entry key="db.password">sesame</entry>`, `<property name="password" value="sesame"/>`,
		"<property name=\"password\"\n  value=\"sesame\"/>",
		"<name>db.password</name>\n<value>sesame</value>", "<key>Password</key><string>sesame</string>",
		// Values on later lines.
		"password:\n  sesame\nnext: 1\n", "password:\r\n  sesame\r\n", "password: # old\n\n  # new\n  'sesame'\n",
		"- password: &a\n    sesame\n", "password =\n  sesame\n",
		"{\"password\":\n\"sesame\"}", "tokens:\n- sesame\n- sesame\n", "\"tokens\": [\n  \"sesame\"\n]",
		"passwords:\n  me: sesame\n", "password:\n  value: sesame\n",
		"password: open\n  sesame\n", "PASSWORD=\"open\nsesame\"\n",
		"password = \"\"\"\nsesame\n\"\"\"\n", "PASSWORD=\\\nsesame\n", "TOKEN=open\\\nsesame\n",
		"agent --token \\\n  sesame\n", "args:\n- --password\n- sesame\n",
		`["--token", "sesame"]`, "[\n  \"--token\",\n  \"sesame\"\n]",
		"rootpw sesame\n", "  secret \"sesame\";\n", "cat <<EOF\nenv:\n- name: DB_PASSWORD\n  value: sesame\nEOF\n",
	} {
		once := plain.File("/etc/site.conf", 0o644, text)
		if strings.Contains(once, "sesame") || plain.File("/etc/site.conf", 0o644, once) != once {
			t.Errorf("%q becomes %q, and then %q", text, once, plain.File("/etc/site.conf", 0o644, once))
		}
		tagged, other := plain.Tagged().Text(text), plain.Tagged().Text(strings.ReplaceAll(text, "sesame", "barley"))
		if tagged == other || redact.Untag(tagged) != once || redact.Untag(other) != once {
			t.Errorf("%q is tagged as %q, and with another secret as %q", text, tagged, other)
		}
	}
	for path, mode := range map[string]int{"/etc/site/anything": 0o640, "/etc/kubernetes/manifests/own.yaml": 0o600,
		"/etc/site/tls.key": 0o644, "/etc/site/api-token": 0o644, "/etc/luks/data": 0o644} {
		if got := plain.File(path, mode, "sesame\n"); got != "(hidden)\n" {
			t.Errorf("%s is shown as %q", path, got)
		}
	}
}

// Ignition fetches and parses what it is to merge before any stage that changes a disk.
func TestIgnitionRefusesTheMark(t *testing.T) {
	merged, ok := ignition.Data(types.Resource{Source: new(redact.Mark)})
	if _, err := ignition.Reread(merged); !ok || !errors.Is(err, ignitionerrors.ErrInvalid) {
		t.Errorf("embedded: %t, %v", ok, err)
	}
}

func TestTheRestIsShown(t *testing.T) {
	for _, text := range []string{
		"vm.swappiness = 7\n", "- --tls-private-key-file=/etc/kubernetes/pki/apiserver.key\n",
		"- --enable-bootstrap-token-auth=true\n", "- --authorization-mode=Node,RBAC\n",
		"- key: example.com/storage\n  value: 'true'\n", "secretName: tls\n",
		"image: registry.example.com:5000/a/b@sha256:0123\n", "PasswordAuthentication no\n",
		"url = https://example.com:8443/a/b\n", "key-mgmt=wpa-psk\n",
		"image: example.com/a:1@sha256:0123\n", "After=getty@tty1.service\n",
		"secret:\n  secretName: tls\n", "password:\n  description: what logs in\n",
		"password:\nuser: me\n", "<user>me</user><passwordFile>/etc/a</passwordFile><password></password>",
		"args:\n- --ask-password\n- --verbose\n",
		"login --ask-password\nexit\n", "- name: LEVEL\n  value: high\n", "secrets:\n- name: tls\n",
		"current-context: system:node:w1@kubernetes\n",
		"x-kubernetes-list-map-keys:\n- name\n", "jwtTokens:\n  items:\n    type: object\n",
	} {
		if got := plain.File("/etc/site.conf", 0o644, text); got != text {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}

func TestAMastersSettingsAreShown(t *testing.T) {
	master := nodetest.Render(t,
		nodetest.Project(t, map[string]string{"cluster.yaml": "version: 1\nkubelet: {maxPods: 50}\n"}))["master"]
	for _, path := range []string{
		"/var/lib/kubelet/config.yaml", "/var/lib/kubelet/instance-config.yaml",
		"/etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
		"/etc/kubernetes/kubelet.conf.d/00-imgforge-defaults.conf", "/etc/kubernetes/kubelet.conf.d/50-imgforge.conf",
		"/etc/kubernetes/apiserver/admission.yaml",
		"/etc/kubernetes/apiserver/authentication.yaml", "/etc/sysctl.d/90-imgforge.conf",
	} {
		text := master.Text(t, path)
		if got := plain.File(path, int(master.Files[path].Mode), text); got != text {
			t.Errorf("%s becomes:\n%s", path, got)
		}
	}
}

func TestWhatFollowsASecretIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"password:\n  sesame\nuser: me\n":            "password:\n  (hidden)\nuser: me\n",
		"- password: sesame\n  user: me\n":           "- password: (hidden)\n  user: me\n",
		"- --token\n- sesame\n- --verbose\n":         "- --token\n- (hidden)\n- --verbose\n",
		"<password>sesame</password><user>me</user>": "<password>(hidden)</password><user>me</user>",
	} {
		if got := redact.Text(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}

func TestASecretVariableIsHiddenWhereverItIs(t *testing.T) {
	r := redact.New(
		map[string]string{"vars.dbPassword": "sesame", "vars.rack": "north", "vars.useToken": "true", "vars.pin": "1"},
		map[string]string{"vars.apiToken": `50%"a token=b`, "vars.weakPassword": "password"})
	for text, want := range map[string]string{
		"connect sesame north true 1": "connect (hidden) north true 1",
		`run 50%"a token=b now`:       "run (hidden) now",
		`run "50%%\"a token=b" now`:   `run "(hidden)" now`,
		"password: other":             "(hidden): (hidden)",
	} {
		if got := r.Text(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}
