package secrets_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/secrets"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// person has a key of their own.
type person struct {
	secrets.Recipient
	file string
}

func newPerson(t testing.TB, name string) person {
	key := must(age.GenerateX25519Identity())
	return person{must(secrets.ParseRecipient(key.Recipient().String() + " " + name)),
		writeFile(t, filepath.Join(t.TempDir(), name), key.String())}
}

func (p person) options() secrets.Options {
	o := options
	o.Keyring = &secrets.Keyring{Files: []string{p.file}}
	return o
}

func adding(people ...person) (change secrets.Change) {
	for _, p := range people {
		change.Add = append(change.Add, p.Recipient)
	}
	return change
}

func removing(comment string) secrets.Change {
	return secrets.Change{Remove: []secrets.Recipient{{Comment: comment}}}
}

func encrypt(ctx context.Context, dir string, o secrets.Options, change secrets.Change) error {
	s, err := secrets.Open(dir, o)
	if err == nil {
		_, err = s.Encrypt(ctx, change)
	}
	return err
}

func mustEncrypt(t *testing.T, dir string, p person, change secrets.Change) {
	t.Helper()
	if err := encrypt(t.Context(), dir, p.options(), change); err != nil {
		t.Fatal(err)
	}
}

func decrypt(ctx context.Context, dir string, o secrets.Options) error {
	s, err := secrets.Open(dir, o)
	if err != nil {
		return err
	}
	return s.Decrypt(ctx)
}

func filesOf(dir string) map[string]string {
	files := map[string]string{}
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func changed(before, after map[string]string) (names []string) {
	for name, text := range after {
		if before[name] != text {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// essence is every secret that issue hands out.
func (i issued) essence() string {
	text := i.node.HostKey.Private + i.node.Credentials[request.Name].KeyPEM +
		i.token.Bearer() + i.ServiceAccountKey + i.EncryptionKey
	for _, name := range slices.Sorted(maps.Keys(i.Authorities)) {
		text += i.Authorities[name].KeyPEM + i.Authorities[name].CertificatePEM
	}
	return text
}

func wantNoPlaintext(t *testing.T, dir string, i issued) {
	t.Helper()
	for name, text := range filesOf(dir) {
		for _, secret := range []string{"PRIVATE KEY", "AGE-SECRET-KEY", i.token.Secret, i.EncryptionKey} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds a secret in plain", name)
			}
		}
	}
}

func TestEncryptedStoreThroughItsLife(t *testing.T) {
	dir, alice, bob := t.TempDir(), newPerson(t, "alice"), newPerson(t, "bob")
	first := mustIssue(t, dir, options, request)
	plain := filesOf(dir)
	mustEncrypt(t, dir, alice, adding(alice))
	wantNoPlaintext(t, dir, first)
	_, err := issue(dir, bob.options(), request)
	wantRule(t, err, "no-identity")

	before := filesOf(dir)
	mustEncrypt(t, dir, alice, adding(alice))
	if got := mustIssue(t, dir, alice.options(), request); got.essence() != first.essence() ||
		got.Warnings != nil || !maps.Equal(before, filesOf(dir)) {
		t.Errorf("using the store changed it: %q %v", changed(before, filesOf(dir)), got.Warnings)
	}
	mustEncrypt(t, dir, alice, adding(bob))
	if got := changed(before, filesOf(dir)); !slices.Equal(got,
		[]string{"secrets/encrypted/key.age", "secrets/encrypted/recipients.txt"}) {
		t.Errorf("a new recipient changed %q", got)
	}

	before = filesOf(dir)
	wantRule(t, encrypt(t.Context(), dir, alice.options(), removing("alice")), "no-identity")
	wantRule(t, encrypt(t.Context(), dir, alice.options(), removing("alicia")), "bad-recipient")
	mustEncrypt(t, dir, bob, removing("alice"))
	_, err = issue(dir, alice.options(), request)
	wantRule(t, err, "no-identity")
	// The old key file, which alice has kept, opens nothing.
	after := filesOf(dir)
	writeFile(t, dir+"/secrets/encrypted/key.age", before["secrets/encrypted/key.age"])
	_, err = issue(dir, alice.options(), request)
	wantRule(t, err, "other-store-key")
	writeFile(t, dir+"/secrets/encrypted/key.age", after["secrets/encrypted/key.age"])

	// A branch from before the removal brings a file under the old key.
	const node = "secrets/encrypted/nodes/a.pem.age"
	writeFile(t, filepath.Join(dir, node), before[node])
	if mustIssue(t, dir, bob.options(), request).essence() != first.essence() ||
		before[node] == after[node] || filesOf(dir)[node] == before[node] {
		t.Error("the file was lost, or is still under the old key")
	}

	if err := decrypt(t.Context(), dir, bob.options()); err != nil || !maps.Equal(plain, filesOf(dir)) {
		t.Errorf("%v; decrypting did not give the plain store back: %q", err, changed(plain, filesOf(dir)))
	}
}

func TestNewSecretsAreNeverPlain(t *testing.T) {
	key := must(age.GenerateHybridIdentity())
	dir := t.TempDir()
	alice := person{must(secrets.ParseRecipient(key.Recipient().String())),
		writeFile(t, filepath.Join(t.TempDir(), "key"), key.String())}
	ctx := &stepContext{t.Context(), func() {
		for name, text := range filesOf(dir) {
			if strings.Contains(text, "PRIVATE KEY") {
				t.Errorf("%s is plain", name)
			}
		}
	}}
	if err := encrypt(ctx, dir, alice.options(), adding(alice)); err != nil {
		t.Fatal(err)
	}
	wantNoPlaintext(t, dir, mustIssue(t, dir, alice.options(), request))
	if !strings.Contains(filesOf(dir)["secrets/encrypted/nodes/a.pem.age"], "-> mlkem768x25519") {
		t.Error("the store's own key is weaker than its recipient's")
	}
	wantRule(t, encrypt(t.Context(), dir, alice.options(), adding(newPerson(t, "bob"))), "bad-recipient")
}

func TestEditingTheListAddsNobody(t *testing.T) {
	dir, alice, bob, carol := t.TempDir(), newPerson(t, "alice"), newPerson(t, "bob"), newPerson(t, "carol")
	mustEncrypt(t, dir, alice, adding(alice))
	writeFile(t, dir+"/secrets/encrypted/recipients.txt", alice.Key+"\n"+bob.Key+"\n")
	wantRule(t, mustIssue(t, dir, alice.options(), request).Warnings, "bad-recipient")
	mustEncrypt(t, dir, alice, adding(carol))
	_, err := issue(dir, bob.options(), request)
	wantRule(t, err, "no-identity")
}

func TestDamageToAnEncryptedStore(t *testing.T) {
	for file, rule := range map[string]string{"key.age": "lost-authority", "cluster/ca.key.age": "lost-authority",
		"nodes/a.pem.age": "damaged-secret", "tokens/worker.json.age": "damaged-secret"} {
		dir, alice := t.TempDir(), newPerson(t, "alice")
		mustIssue(t, dir, options, request)
		mustEncrypt(t, dir, alice, adding(alice))
		path := filepath.Join(dir, "secrets/encrypted", file)
		must(0, os.Truncate(path, 40))
		_, err := issue(dir, alice.options(), request)
		wantRule(t, err, rule)
		if !strings.HasPrefix(fmt.Sprint(err), "secrets/encrypted/"+file) {
			t.Errorf("%s: %v", file, err)
		}
		must(0, os.Remove(path))
		if rule == "lost-authority" {
			must(0, os.RemoveAll(dir+"/pki"))
			_, err := issue(dir, alice.options(), request)
			wantRule(t, err, rule)
		}
	}
}

func TestPlainFileThatDiffersIsKept(t *testing.T) {
	dir, alice := t.TempDir(), newPerson(t, "alice")
	mustEncrypt(t, dir, alice, adding(alice))
	must(0, os.Mkdir(dir+"/secrets/cluster", 0o700))
	writeFile(t, dir+"/secrets/cluster/ca.key", "another cluster's")
	wantRule(t, mustIssue(t, dir, alice.options(), request).Warnings, "exposed-secrets")
	wantRule(t, encrypt(t.Context(), dir, alice.options(), secrets.Change{}), "exposed-secrets")
	wantRule(t, decrypt(t.Context(), dir, alice.options()), "exposed-secrets")
	if filesOf(dir)["secrets/cluster/ca.key"] != "another cluster's" {
		t.Error("the file is lost")
	}
}

func TestWhereIdentitiesComeFrom(t *testing.T) {
	home, dir, alice := t.TempDir(), t.TempDir(), newPerson(t, "alice")
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "",
		"IMGFORGE_AGE_KEY": "", "IMGFORGE_AGE_IDENTITY": ""} {
		t.Setenv(name, value)
	}
	public, private, _ := ed25519.GenerateKey(nil)
	must(0, os.Mkdir(home+"/.ssh", 0o700))
	writeFile(t, home+"/.ssh/id_ed25519",
		string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("sesame"))))))
	bob := person{Recipient: must(secrets.ParseRecipient(string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public))))))}
	mustEncrypt(t, dir, alice, adding(alice, bob))

	asked := 0
	open := func(k *secrets.Keyring, want string) {
		t.Helper()
		if _, err := secrets.Inspect(dir, k, start); !strings.Contains(fmt.Sprint(err), want) ||
			strings.Contains(fmt.Sprint(err), "AGE-SECRET") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	typing := func(passphrase string) *secrets.Keyring {
		return &secrets.Keyring{Passphrase: func(string) ([]byte, error) { asked++; return []byte(passphrase), nil }}
	}
	open(nil, "there is no terminal")
	open(typing("wrong"), "password incorrect")
	right := typing("sesame")
	open(right, "<nil>")
	open(right, "<nil>")

	aliceKey := string(must(os.ReadFile(alice.file)))
	must(0, os.MkdirAll(home+"/.config/imgforge", 0o700))
	writeFile(t, home+"/.config/imgforge/identity", aliceKey)
	open(typing("sesame"), "<nil>")
	if asked != 2 {
		t.Errorf("asked %d times", asked)
	}
	t.Setenv("IMGFORGE_AGE_IDENTITY", home+"/none")
	open(nil, "none: no such file")
	t.Setenv("IMGFORGE_AGE_IDENTITY", aliceKey)
	open(nil, "belongs in $IMGFORGE_AGE_KEY")
	t.Setenv("IMGFORGE_AGE_KEY", aliceKey)
	open(nil, "<nil>")
	open(newPerson(t, "carol").options().Keyring, "it is not a recipient")
}
