package boottest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestSecretsAreHidden(t *testing.T) {
	const secret = "s3cr3ts3cr3t0000"
	for _, text := range []string{
		`"source": "data:;base64,` + secret + `",`,
		`fetching data:,` + secret,
		`proxy http://me:` + secret + `@proxy:3128`,
		`token abc123.` + secret + ` is invalid`,
		`    client-key-data: ` + secret,
		`\"passwordHash\": \"$6$` + secret,
		`> Authorization: Bearer ` + secret,
		strings.Repeat(secret+"%0A", 30),
	} {
		if got := reportLine(text); strings.Contains(got, secret) || !strings.Contains(got, hidden) {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
	for _, text := range []string{
		"open /etc/kubernetes/pki/ca.crt: no such file or directory",
		"pulled sha256: " + strings.Repeat("0a", 32),
		"metadata: name, https://192.0.2.11:6443/api?a=b@c",
	} {
		if got := reportLine(text); got != text {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
}

// A unit's output reaches the journal line by line, and a command's all at once.
func TestPrivateKeysAreHidden(t *testing.T) {
	_, key, _ := ed25519.GenerateKey(nil)
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		t.Fatal(err)
	}
	text := string(pem.EncodeToMemory(block))
	var file bytes.Buffer
	log := &lineLog{out: &file}
	for line := range strings.Lines(text) {
		fmt.Fprint(log, entry{Identifier: "cat", Message: field(line)})
	}
	for _, line := range strings.Split(text, "\n") {
		if len(line) == 64 && strings.Contains(file.String()+strings.Join(lastLines(text), ""), line) {
			t.Errorf("a line of the key is kept in:\n%s", &file)
		}
	}
}

func TestLineLog(t *testing.T) {
	var file bytes.Buffer
	log := &lineLog{out: &file}
	raw := "[\x1b[0;32m  OK  \x1b[0m] Started\r\n\r\n" +
		"[ 9.1] ignition[7]: Full config:\n[ 9.1] ignition[7]:     \"value\": \"x\"\ngrub> "
	for i := range len(raw) {
		log.Write([]byte{raw[i]})
	}
	if got := log.tail(); !slices.Equal(got, []string{"[  OK  ] Started", "grub>"}) ||
		file.String() != "[  OK  ] Started\ngrub>\n" {
		t.Errorf("tail %q, file %q", got, &file)
	}
}

func TestShownKeepsBothEndsAndDrivesNoTerminal(t *testing.T) {
	got := reportLine("first\x1b[2J\n" + strings.Repeat("a b ", 1000) + "last")
	if !strings.HasPrefix(got, `first\n`) || !strings.HasSuffix(got, "last") || len(got) > 700 {
		t.Errorf("got %q", got)
	}
}

func TestReadJournal(t *testing.T) {
	var got []string
	readJournal(
		strings.NewReader(`{"__MONOTONIC_TIMESTAMP":"1500000","MESSAGE":[104,105,255],"_PID":["7","8"],"SYSLOG_IDENTIFIER":"a"}
{"__MONOTONIC_TIMESTAMP":"2","MESS
{"__MONOTONIC_TIMESTAMP":"2","MESSAGE":"`+strings.Repeat("x", 3<<20)+`"}
{"__MONOTONIC_TIMESTAMP":"2000000","MESSAGE":null,"SYSLOG_IDENTIFIER":"b"}`), func(e entry) { got = append(got, e.String()) })
	if want := []string{"[    1.50] a[7]: hi?", "[    2.00] b: "}; !slices.Equal(got, want) {
		t.Errorf("got %.200q", got)
	}
}

func TestReportsAreWritten(t *testing.T) {
	inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
		l.answers["w1"] = map[string]reply{"/etc/motd": {"<no & \x01 motd> abc123.0123456789abcdef", 1}}
		r, dir := l.test(), l.options.LogDir
		if err := r.Write(dir); err != nil {
			t.Fatal(err)
		}
		for _, path := range []string{dir + "/report.json", dir + "/junit.xml", r.Nodes[0].Console, r.Nodes[1].Journal} {
			data, _ := os.ReadFile(path)
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 ||
				len(data) == 0 || bytes.Contains(data, []byte("0123456789abcdef")) {
				t.Errorf("%s: %v, %v:\n%s", path, info, err, data)
			}
		}
		var junit struct {
			Suites []struct {
				Failures int `xml:"failures,attr"`
				Skipped  int `xml:"skipped,attr"`
				Cases    []struct {
					Name    string `xml:"name,attr"`
					Failure string `xml:"failure"`
				} `xml:"testcase"`
			} `xml:"testsuite"`
		}
		data, _ := os.ReadFile(dir + "/junit.xml")
		if err := xml.Unmarshal(data, &junit); err != nil {
			t.Fatal(err)
		}
		if w1 := junit.Suites[1]; junit.Suites[0].Failures != 0 || w1.Failures != 1 || w1.Skipped != 3 ||
			w1.Cases[8].Name != "test:motd" || !strings.HasPrefix(w1.Cases[8].Failure, `<no & \x01 motd>`) {
			t.Errorf("junit.xml:\n%s", data)
		}
		if text := r.Text(); !strings.Contains(text, "\nFAIL: w1 failed at stage checks: the test \"motd\"") ||
			!strings.Contains(text, "  | <no &") {
			t.Error(text)
		}
	})
}

func TestLogFolderIsNotSharedOrTakenFromTheUser(t *testing.T) {
	dir := t.TempDir()
	claim := func() (env, error) {
		c := newEnv(t.Context(), Options{LogDir: dir})
		t.Cleanup(c.cleanUp)
		return c, c.claimLogDir()
	}
	if err := os.WriteFile(dir+"/known_hosts", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := claim(); err == nil ||
		!strings.Contains(err.Error(), "known_hosts: error: this file is not from an earlier test") {
		t.Errorf("beside the user's file: %v", err)
	}
	os.Remove(dir + "/known_hosts")
	first, err := claim()
	if err == nil {
		err = new(Report).Write(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := claim(); err == nil || !strings.Contains(err.Error(), "another imgforge") {
		t.Errorf("beside another test: %v", err)
	}
	first.cleanUp()
	if _, err := claim(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir + "/report.json"); err == nil {
		t.Error("the last test's report is still there")
	}
}
