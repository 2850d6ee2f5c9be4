//go:build real

package acceptance

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
)

// The test binary stands in for imgforge where that needs a terminal of its own.
func init() {
	if args := os.Getenv("ACCEPTANCE_TEST_RUN"); args != "" {
		os.Exit(cli.Run(context.Background(), strings.Fields(args), os.Stdout, os.Stderr))
	}
}

// newTeam returns a home folder with keys from the real programs.
func newTeam(t *testing.T) (home string) {
	home = t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "",
		"IMGFORGE_AGE_KEY": "", "IMGFORGE_AGE_IDENTITY": "", "GIT_CONFIG_NOSYSTEM": "1"} {
		t.Setenv(name, value)
	}
	write(home+"/.gitconfig",
		[]byte("[user]\nname = test\nemail = test@example.com\n[core]\nautocrlf = true\nsafecrlf = false\n"))
	must(0, os.Mkdir(home+"/.ssh", 0o700))
	run(t, home, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "alice", "-f", ".ssh/id_ed25519")
	run(t, home, "ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-C", "bob", "-f", "bob")
	run(t, home, "age-keygen", "-o", "carol")
	run(t, home, "age-keygen", "-y", "-o", "carol.pub", "carol")
	return home
}

func TestRealEncryptedProjectInGit(t *testing.T) {
	home := newTeam(t)
	origin, clone := home+"/origin", home+"/clone"
	commit := func(dir string) string {
		run(t, dir, "git", "add", "-A")
		defer run(t, dir, "git", "commit", "-q", "--allow-empty", "-m", "test")
		return run(t, dir, "git", "diff", "--cached", "--name-status")
	}
	imgforge(t, origin, "init", "--masters", "1", "--workers", "1")
	imgforge(t, origin, "render")
	run(t, origin, "git", "init", "-q")
	if added := commit(origin); strings.Contains(added, "secrets") {
		t.Errorf("git took a plain store:\n%s", added)
	}
	plain := filesOf(origin + "/secrets")
	write(origin+"/secrets/own-ca.key", []byte("PRIVATE KEY"))
	imgforge(t, origin, "secrets", "encrypt", "-r", home+"/.ssh/id_ed25519.pub",
		"-r", strings.TrimSpace(filesOf(home)["bob.pub"]), "-R", home+"/carol.pub")
	write(origin+"/secrets/encrypted/cluster/ca.key", []byte("PRIVATE KEY"))
	commit(origin)
	if strings.Contains(run(t, origin, "git", "log", "-p", "--text"), "PRIVATE KEY") {
		t.Error("git took a plain file")
	}

	run(t, home, "git", "clone", "-q", "file://"+origin, clone)
	for _, identity := range []string{".ssh/id_ed25519", "bob", "carol"} {
		run(t, home, "age", "-d", "-i", identity, "-o", "store-key", clone+"/secrets/encrypted/key.age")
		if _, printed := imgforge(t, clone, "render", "--age-identity",
			filepath.Join(home, identity)); strings.Contains(printed, "secrets") {
			t.Errorf("the clone's render says:\n%s", printed)
		}
	}
	for name, want := range plain {
		if strings.Contains(name, "/") &&
			run(t, home, "age", "-d", "-i", "store-key", clone+"/secrets/encrypted/"+name+".age") != want {
			t.Errorf("age reads another %s", name)
		}
	}
	run(t, home, "age", "-R", clone+"/secrets/encrypted/recipients.txt", "-o", os.DevNull, "carol.pub")
	imgforge(t, clone, "certs", "check")
	imgforge(t, clone, "check")
	if changes := commit(clone); changes != "" || !maps.Equal(filesOf(origin+"/out"), filesOf(clone+"/out")) {
		t.Errorf("the clone renders something else, or changed:\n%s", changes)
	}
	imgforge(t, clone, "kubeconfig")
	imgforge(t, clone, "certs", "renew", "--node", "w1")
	if changes := commit(clone); changes != "M\tsecrets/encrypted/nodes/w1.pem.age\nA\tsecrets/encrypted/users/admin.pem.age\n" {
		t.Errorf("git sees:\n%s", changes)
	}

	stdout, stderr := imgforge(t, clone, "secrets", "encrypt", "--remove", "bob")
	if status, _ := imgforge(t, clone, "secrets", "status"); status != stdout || strings.Contains(status, "bob") ||
		!strings.Contains(status, "alice") || !strings.Contains(stderr, "old commits") {
		t.Errorf("after the removal:\n%s%s", status, stderr)
	}
	if exec.Command("age", "-d", "-i", home+"/bob", clone+"/secrets/encrypted/key.age").Run() == nil ||
		exec.Command("age", "-d", "-i", home+"/store-key", clone+"/secrets/encrypted/cluster/ca.key.age").Run() == nil {
		t.Error("bob can still read the store")
	}
	commit(clone)
	imgforge(t, clone, "secrets", "decrypt")
	if changes := commit(clone); strings.Contains("\n"+changes, "\nA") ||
		filesOf(clone)["secrets/cluster/ca.key"] != plain["cluster/ca.key"] {
		t.Errorf("the key is lost, or git sees:\n%s", changes)
	}
}

func TestRealPassphraseOnATerminal(t *testing.T) {
	home := newTeam(t)
	dir := t.TempDir()
	imgforge(t, dir, "secrets", "encrypt", "-r", home+"/.ssh/id_ed25519.pub")
	run(t, home, "ssh-keygen", "-q", "-p", "-N", "open sesame", "-f", ".ssh/id_ed25519")

	// script gives its command a terminal, and joins that to its own streams.
	cmd := exec.CommandContext(t.Context(), "script", "-qec", must(os.Executable()), os.DevNull)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "ACCEPTANCE_TEST_RUN=render")
	keyboard, screen := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	must(0, cmd.Start())
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	if prompt, _ := screen.ReadString(':'); !strings.HasPrefix(prompt, "Passphrase for /") {
		t.Fatalf("the prompt is %q", prompt)
	}
	fmt.Fprint(keyboard, "open sesame\r")
	shown := string(must(io.ReadAll(screen)))
	if err := cmd.Wait(); err != nil || !strings.Contains(shown, "wrote out/master.ign") || strings.Contains(shown, "sesame") {
		t.Errorf("%v; the terminal shows:\n%s", err, shown)
	}
}

func TestRealUserCertificate(t *testing.T) {
	dir := t.TempDir()
	imgforge(t, dir, "render")
	config, _ := imgforge(t, dir, "kubeconfig", "--user", "alice@example.com", "--group", "dev", "--group", "ops", "--ttl", "2h")
	write(dir+"/alice.crt",
		must(base64.StdEncoding.DecodeString(regexp.MustCompile(`client-certificate-data: (\S+)`).FindStringSubmatch(config)[1])))
	if subject := run(t, dir, "openssl", "x509", "-in", "alice.crt", "-noout", "-subject",
		"-nameopt", "compat"); subject != "subject=/O=dev+O=ops/CN=alice@example.com\n" {
		t.Error(subject)
	}
	// A renewed authority still vouches for it.
	for range 2 {
		for after, valid := range map[time.Duration]bool{time.Hour: true, 121 * time.Minute: false} {
			at := fmt.Sprint(time.Now().Add(after).Unix())
			if err := exec.Command("openssl", "verify", "-CAfile", dir+"/pki/ca.crt", "-purpose",
				"sslclient", "-attime", at, dir+"/alice.crt").Run(); (err == nil) != valid {
				t.Errorf("after %s: %v", after, err)
			}
		}
		imgforge(t, dir, "certs", "renew", "--authorities")
	}
}
