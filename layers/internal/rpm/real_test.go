//go:build real

package rpm_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

func TestRealPackages(t *testing.T) {
	key := rpmtest.NewKey(t)
	for name, macros := range map[string][]string{
		"zstd": nil, "xz": {"_binary_payload w1.xzdio"},
		"gzip": {"_binary_payload w1.gzdio"}, "bzip2": {"_binary_payload w1.bzdio"},
		"lzma": {"_binary_payload w1.lzdio"}, "plain": {"_binary_payload w.ufdio"},
		"SHA-512": {"_binary_filedigest_algorithm 10"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, p := t.TempDir(), sample
			p.Macros = macros
			rpmtest.RealRepo(t, dir, rpmtest.RepoOptions{Key: key}, p)
			checkSample(t, filepath.Join(dir, p.Location()), key)
		})
	}
}

func TestRealRPMAcceptsTheFixtures(t *testing.T) {
	root, key := t.TempDir(), rpmtest.NewKey(t)
	for _, args := range [][]string{{"--import", save(t, key.Public())},
		{"-K", save(t, rpmtest.RPM(t, sample, key)), save(t, withV3(t, key))}} {
		if out, err := rpmtest.Command(root, args...).CombinedOutput(); err != nil ||
			args[0] == "-K" && bytes.Count(out, []byte("signatures OK")) != 2 {
			t.Errorf("rpm %v: %v\n%s", args, err, out)
		}
	}
}

func TestRealVersionOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	parts := strings.Fields("0 1 01 2 10 a b Z rc . . _ + ~ ^")
	text := func() (s string) {
		for range 1 + r.IntN(4) {
			s += parts[r.IntN(len(parts))]
		}
		return s
	}
	var script strings.Builder
	var pairs [][2]string
	for range 20_000 {
		stem := []string{"", "", "0:", "1:"}[r.IntN(4)] + text()
		a, b := stem+text()+"-"+text(), []string{stem, stem + text(), text()}[r.IntN(3)]+"-"+text()
		pairs = append(pairs, [2]string{a, b})
		fmt.Fprintf(&script, "io.write(rpm.vercmp(%q, %q), ' ')\n", a, b)
	}
	out, err := exec.Command("rpm", "--eval",
		fmt.Sprintf("%%{lua: dofile(%q)}", save(t, []byte(script.String())))).CombinedOutput()
	answers := strings.Fields(string(out))
	if err != nil || len(answers) != len(pairs) {
		t.Fatalf("rpm: %v\n%.500s", err, out)
	}
	for i, p := range pairs {
		if got := rpm.ParseEVR(p[0]).Compare(rpm.ParseEVR(p[1])); fmt.Sprint(got) != answers[i] {
			t.Fatalf("%s against %s: %d, and rpm says %s", p[0], p[1], got, answers[i])
		}
	}
}

func TestRealOverlaps(t *testing.T) {
	for _, c := range overlaps {
		p := save(t,
			rpmtest.RPM(t, rpmtest.Package{Name: "p", Provides: []string{c.provided}, Requires: []string{c.required}}, nil))
		if out, err := rpmtest.Command(t.TempDir(), "--install", "--test",
			"--ignorearch", p).CombinedOutput(); (err == nil) != c.want {
			t.Errorf("%+v: rpm: %v\n%s", c, err, out)
		}
	}
}

func BenchmarkWalkKubelet(b *testing.B) {
	key, contents := rpmtest.NewKey(b), rpmtest.RealContents(b)
	path := save(b, rpmtest.RPM(b, rpmtest.Kubernetes("1.34.3", "x86_64", contents)[0], key))
	info, err := os.Stat(contents["/usr/bin/kubelet"])
	if err != nil {
		b.Fatal(err)
	}
	b.SetBytes(info.Size())
	for b.Loop() {
		a, err := rpm.Open(path, "kubelet", rpm.Trust{Keys: key.Keyring()})
		if err == nil {
			err = a.Walk(func(*rpm.File, io.Reader) error { return nil })
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
