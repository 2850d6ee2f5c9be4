package secrets_test

import (
	"crypto/x509"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/secrets"
)

const ca = secrets.Subject(secrets.CA)

// step begins a rotation or takes it one phase further, as a command of its own would.
func step(dir string, o secrets.Options, subject secrets.Subject) error {
	o.Rotating = subject
	s, err := secrets.Open(dir, o)
	if err != nil {
		return err
	}
	r, err := s.NewRotation(subject, []secrets.Request{request})
	if err != nil {
		return err
	} else if s.Rotations.Current == nil {
		return s.Begin(r)
	}
	return s.Advance(r)
}

func rotate(dir string, o secrets.Options, subject secrets.Subject) {
	for range len(subject.Phases()) + 1 {
		must(0, step(dir, o, subject))
	}
}

// generations spells keys as "old" and "new".
func generations(old secrets.Key, keys ...secrets.Key) string {
	var words []string
	for _, key := range keys {
		words = append(words, map[bool]string{true: "old", false: "new"}[key.Private == old.Private])
	}
	return strings.Join(words, " ")
}

func TestEachPhaseUsesAndAcceptsTheRightKeys(t *testing.T) {
	owner := newPerson(t, "owner")
	for _, subject := range secrets.Subjects {
		dir, o := t.TempDir(), owner.options()
		old := mustIssue(t, dir, o, request).Accepted(subject)[0]
		mustEncrypt(t, dir, owner, adding(owner))
		want := []string{"old new", "new old", "new", "new"}
		if subject == ca {
			want = append([]string{"old new"}, want...)
		}
		var last secrets.Key
		for i, accepted := range want {
			must(0, step(dir, o, subject))
			s := mustIssue(t, dir, o, request)
			if got := generations(old, s.Accepted(subject)...); got != accepted || s.Warnings != nil {
				t.Errorf("%s, step %d: accepts %q, want %q; %v", subject, i, got, accepted, s.Warnings)
			}
			notices := 0 // but for that of an unfinished rotation
			if r := s.Rotations.Current; r != nil {
				last, notices = r.New, 1
			}
			if len(s.Notices) != notices {
				t.Errorf("%s, step %d: %q", subject, i, s.Notices)
			}
			wantNoPlaintext(t, dir, s)
		}
		must(0, decrypt(t.Context(), dir, o))
		if s := mustIssue(t, dir, o, request); s.Rotations.Current != nil || s.Accepted(subject)[0] != last {
			t.Errorf("%s does not end with its new key", subject)
		}
		all := strings.Join(slices.Collect(maps.Values(filesOf(dir))), "")
		line := strings.Split(old.Private+"\n"+old.Private, "\n")[1]
		if strings.Contains(all, line) != (subject == secrets.Encryption) {
			t.Errorf("%s: only an old encryption key is to be kept", subject)
		}
		if version := filesOf(dir)["secrets/version"]; version != "3\n" || secrets.HasFirstFormat(dir) {
			t.Errorf("the format is %q", version)
		}
	}
}

func TestUsersGetTheNewAuthorityBeforeNodes(t *testing.T) {
	dir := t.TempDir()
	first := mustIssue(t, dir, options, request)
	old := first.Authorities[secrets.CA]
	for _, want := range [][2]bool{{true, true}, {false, true}, {false, false}, {false, false}, {false, false}} {
		must(0, step(dir, options, ca))
		s := mustIssue(t, dir, options, request)
		isOld := func(c secrets.Credential) bool { return c.Certificate.CheckSignatureFrom(old.Certificate) == nil }
		user, visitor := must(s.User(request)), must(s.Transient(request, day))
		if got := [2]bool{isOld(user), isOld(s.node.Credentials["server"])}; got != want || isOld(visitor) != want[0] {
			t.Errorf("the old CA signs the user's and the node's: %v, want %v", got, want)
		}
		must(0, s.Commit())
		if s.token.ID == first.token.ID || s.node.HostKey != first.node.HostKey {
			t.Error("the token must change, and the host key must not")
		}
		if filesOf(dir)["pki/ca.crt"] != s.Trusted(secrets.CA) || string(must(secrets.FirstCA(dir))) != old.CertificatePEM {
			t.Error("pki/ is not up to date")
		}
	}
}

// A kill leaves some of a step's files. The version comes before the secrets, so that pair is kept in order.
func TestAnyPartOfAStepCanBeFinished(t *testing.T) {
	for _, subject := range []secrets.Subject{ca, secrets.Encryption} {
		dir := t.TempDir()
		mustIssue(t, dir, options, request)
		for range len(subject.Phases()) + 1 {
			start, before := copyOf(t, dir), filesOf(dir)
			must(0, step(dir, options, subject))
			after := filesOf(dir)
			for _, name := range changed(before, after) {
				if name == "secrets/cluster/rotation.json" { // it is the last that a step writes
					continue
				}
				killed := copyOf(t, start)
				writeFile(t, filepath.Join(killed, name), after[name])
				if name == "secrets/version" {
					writeFile(t, killed+"/secrets/cluster/rotation.json", "{}\n")
				}
				must(0, step(killed, options, subject))
				got, want := mustIssue(t, killed, options, request), mustIssue(t, dir, options, request)
				if got.Rotations.History[subject].Steps != want.Rotations.History[subject].Steps ||
					filesOf(killed)["pki/ca.crt"] != got.Trusted(secrets.CA) {
					t.Errorf("%s, killed after %s: the step is not finished", subject, name)
				}
			}
		}
	}
}

func TestOneRotationAtATime(t *testing.T) {
	dir := t.TempDir()
	mustIssue(t, dir, options, request)
	must(0, step(dir, options, ca))
	wantRule(t, step(dir, options, secrets.Encryption), "rotation")
	seen := *must(secrets.Open(dir, options)).Rotations.Current
	must(0, step(dir, options, ca))
	if s := must(secrets.Open(dir, options)); s.Advance(seen) == nil || s.Begin(seen) == nil {
		t.Error("a command that is behind has moved the rotation")
	}
}

func TestALostRecordOfRotationsIsAnError(t *testing.T) {
	dir := t.TempDir()
	mustIssue(t, dir, options, request)
	rotate(dir, options, secrets.Encryption)
	file := dir + "/secrets/cluster/rotation.json"
	for _, text := range []string{"{", `{"current": {"subject": "ca", "phase": "trust"}}`,
		`{"history": {"ca": {"former": [{}]}}}`} {
		writeFile(t, file, text)
		_, err := secrets.Open(dir, options)
		wantRule(t, err, "lost-authority")
	}
	must(0, os.Remove(file))
	_, err := secrets.Open(dir, options)
	wantRule(t, err, "lost-authority")
}

func TestAStoreFromBeforeARotationIsRefused(t *testing.T) {
	dir := t.TempDir()
	mustIssue(t, dir, options, request)
	stale := copyOf(t, dir)
	rotate(dir, options, ca)
	writeFile(t, stale+"/pki/ca.crt", filesOf(dir)["pki/ca.crt"])
	_, err := secrets.Open(stale, options)
	wantRule(t, err, "authority-mismatch")
}

func TestAnAuthorityIsExtendedDuringItsRotation(t *testing.T) {
	dir := t.TempDir()
	mustIssue(t, dir, options, request)
	must(0, step(dir, options, ca))
	late := at(start.Add(3651 * day))
	late.RenewAuthoritiesBefore = late.Now
	mustIssue(t, dir, late, request)
	wantValid(t, mustIssue(t, dir, at(late.Now), request), late.Now)
}

func TestRotationToAnAuthorityOfTheUsersOwn(t *testing.T) {
	root := newAuthority(t, "root", true, nil)
	first, next := newAuthority(t, "first", true, root), newAuthority(t, "next", true, root)
	dir := t.TempDir()
	mustIssue(t, dir, own(first.certPEM, first.keyPEM), request)
	wantRule(t, step(dir, own(first.certPEM, first.keyPEM), ca), "rotation")
	wantRule(t, step(dir, own(first.certPEM, nil), ca), "rotation")
	ended := root.reissued(t, func(c *x509.Certificate) { c.NotAfter = start })
	wantRule(t, step(dir, own(ended, root.keyPEM), ca), "rotation")
	constrained := root.reissued(t, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} })
	wantRule(t, step(dir, own(constrained, root.keyPEM), ca), "bad-authority")

	chain := slices.Concat(next.certPEM, root.certPEM)
	must(0, step(dir, own(chain, next.keyPEM), ca))
	for range ca.Phases() { // the key file is no longer needed
		if strings.Contains(mustIssue(t, dir, own(chain, nil), request).Trusted(secrets.CA), string(root.certPEM)) {
			t.Error("the root is trusted")
		}
		must(0, step(dir, own(chain, nil), ca))
	}
	if got := mustIssue(t, dir, own(chain, nil), request).Trusted(secrets.CA); got != string(next.certPEM) {
		t.Errorf("the cluster trusts:\n%s", got)
	}
	wantRule(t, step(dir, own(first.certPEM, first.keyPEM), ca), "rotation")
	rotate(dir, options, ca) // without the setting, imgforge makes one
}

func TestRotationOfAnOwnAuthorityThatIsKeptInPKI(t *testing.T) {
	dir, next := t.TempDir(), newAuthority(t, "next", true, nil)
	old := mustIssue(t, dir, options, request).Authorities[secrets.CA]
	writeFile(t, dir+"/pki/ca.crt", string(next.certPEM))
	o := own(next.certPEM, next.keyPEM)
	inPlace := o.Own[secrets.CA]
	inPlace.CertificateName = "pki/ca.crt"
	o.Own[secrets.CA] = inPlace
	for range len(ca.Phases()) + 1 {
		must(0, step(dir, o, ca))
		mustIssue(t, dir, o, request)
		if filesOf(dir)["pki/ca.crt"] != string(next.certPEM) || string(must(secrets.FirstCA(dir))) != old.CertificatePEM {
			t.Error("the user's file has changed, or the cluster's identity")
		}
	}
}

func TestAFormerEncryptionKeyIsReadmittedUntilTheNextRotation(t *testing.T) {
	dir := t.TempDir()
	old := mustIssue(t, dir, options, request).Accepted(secrets.Encryption)[0]
	accepted := func() string {
		return generations(old, must(secrets.Open(dir, options)).Accepted(secrets.Encryption)...)
	}
	rotate(dir, options, secrets.Encryption)
	if _, isKnown := secrets.Known(dir, must(secrets.Open(dir, options))).Passwords[old.Private]; !isKnown {
		t.Error("a copy of the former key would not be found")
	}
	must(0, must(secrets.Open(dir, options)).Readmit([]string{old.Name}))
	steps := must(secrets.Open(dir, options)).Rotations.History[secrets.Encryption].Steps
	if got := accepted(); got != "new old" || steps != len(secrets.Encryption.Phases())+1 {
		t.Errorf("after a restore, masters have the keys %q, and count %d steps", got, steps)
	}
	rotate(dir, options, secrets.Encryption)
	if got := accepted(); got != "new" {
		t.Errorf("after another rotation, masters have the keys %q", got)
	}
}
