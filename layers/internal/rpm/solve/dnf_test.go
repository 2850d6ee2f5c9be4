//go:build real

package solve_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm/repodata"
	"github.com/imgforge/imgforge/layers/internal/rpm/solve"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

// dnf is a folder with a repository in repo, and a system to add to in root.
type dnf string

func (d dnf) write(t *testing.T, name string, data []byte) {
	path := filepath.Join(string(d), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
}

var transactionRow = regexp.MustCompile(`(?m)^ (\S+) +(x86_64|noarch) +(\S+) +test `)

// install returns what dnf would add, and whether it found a solution.
func (d dnf) install(t *testing.T, requests ...string) (added []string, solved bool) {
	t.Helper()
	dir := string(d)
	d.write(t, ".rpmmacros", []byte("%_dbpath "+rpmtest.DatabaseDir+"\n"))
	d.write(t, "dnf.conf",
		[]byte("[main]\nreposdir=\nplugins=0\nbest=0\nobsoletes=0\ninstall_weak_deps=0\n[test]\nbaseurl=file://"+dir+"/repo\n"))
	args := append([]string{"dnf", "--config", dir + "/dnf.conf", "--installroot", dir + "/root",
		"--releasever", "44", "--forcearch", "x86_64", "--assumeno", "install"}, requests...)
	if os.Geteuid() != 0 {
		args = append([]string{"unshare", "--map-root-user"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "HOME="+dir, "LC_ALL=C.UTF-8")
	out, err := cmd.CombinedOutput()
	switch says := func(text string) bool { return bytes.Contains(out, []byte(text)) }; {
	case says("Transaction Summary"):
	case says("Dependencies resolved"): // it can die while explaining why it passed over a newer build
		t.Logf("dnf found a solution for %v, but did not print it: %v", requests, err)
		return nil, true
	case says("Problem"):
		return nil, false
	default:
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	table, _, _ := strings.Cut(string(out), "Skipping packages") // newer builds that do not fit
	for _, row := range transactionRow.FindAllStringSubmatch(strings.ReplaceAll(table, "\n  ", " "), -1) {
		added = append(added, row[1]+"-"+row[3]+"."+row[2])
	}
	slices.Sort(added)
	return added, true
}

// judge requires that dnf solves p when we do, that it takes our answer as it
// is if its own differs, and that it does not differ if unique.
func (d dnf) judge(t *testing.T, p solve.Problem, requests []string, unique bool) (verdict string) {
	t.Helper()
	choices, err := solve.Solve(t.Context(), p)
	ours := nevras(packagesOf(choices))
	theirs, solved := d.install(t, requests...)
	switch {
	case solved != (err == nil):
		t.Errorf("%v: dnf has %v; we have %v, %v", requests, theirs, ours, err)
	case !solved:
		return "unsolvable"
	case slices.Equal(ours, theirs):
		return "same"
	case unique && theirs != nil:
		t.Errorf("%v: dnf picks %v, and we %v", requests, theirs, ours)
	default:
		if accepted, _ := d.install(t, slices.Concat(ours, requests)...); slices.Equal(accepted, ours) {
			return "accepted"
		} else {
			t.Errorf("%v: given %v, dnf installs %v", requests, ours, accepted)
		}
	}
	return "wrong"
}

func TestRealDNFOnRandomRepositories(t *testing.T) {
	// Nothing can replace this package, and so nothing can replace what it requires.
	anchor := rpmtest.Package{Name: "anchor", Requires: []string{"base1-of-the-base", "base2-of-the-base"}}
	verdicts := map[string]int{}
	kinds := map[int]int{} // by the number of solutions: none, one, several
	for seed := range uint64(1000) {
		z := newPuzzle(seed)
		p := z.problem(t)
		solutions := min(len(minimalSolutions(p)), 2)
		kinds[solutions]++
		if kinds[solutions] > 20+20*solutions {
			continue
		}
		d := dnf(t.TempDir())
		rpmtest.Repo(t, string(d)+"/repo", rpmtest.RepoOptions{}, z.available...)
		rpmtest.Database(t, string(d)+"/root"+rpmtest.DatabaseDir+"/rpmdb.sqlite", append(z.base, anchor)...)
		verdict := d.judge(t, p, z.requests, solutions == 1)
		verdicts[verdict]++
		if verdict == "wrong" {
			t.Logf("seed %d: %+v", seed, z)
		}
	}
	t.Log(verdicts)
	if verdicts["same"] < 10 || verdicts["unsolvable"] < 10 {
		t.Error("the puzzles are too lopsided to prove much")
	}
}

// publish gives a primary document its namespaces back, and makes it d's repository.
func (d dnf) publish(t *testing.T, primary []byte) {
	primary = regexp.MustCompile(` \w+=""`).ReplaceAll(primary, nil)
	primary = regexp.MustCompile(
		`<(/?)(entry|provides|requires|conflicts|obsoletes|recommends|suggests|enhances|supplements|sourcerpm)\b`).
		ReplaceAll(primary, []byte("<${1}rpm:$2"))
	primary = bytes.Replace(primary, []byte("<metadata"),
		[]byte(`<metadata xmlns="http://linux.duke.edu/metadata/common" xmlns:rpm="http://linux.duke.edu/metadata/rpm"`), 1)
	d.write(t, "repo/repodata/primary.xml", primary)
	d.write(t, "repo/repodata/repomd.xml",
		fmt.Appendf(nil, `<repomd xmlns="http://linux.duke.edu/metadata/repo"><data type="primary">`+
			`<checksum type="sha256">%x</checksum><location href="repodata/primary.xml"/></data></repomd>`,
			sha256.Sum256(primary)))
}

func TestRealDNFOnPublicFedoraData(t *testing.T) {
	public := os.Getenv("IMGFORGE_PUBLIC")
	if public == "" {
		t.Fatal("IMGFORGE_PUBLIC must name the folder that holds repodata/")
	}
	verdicts := map[string]int{}
	for file, request := range map[string]string{"bash": "bash",
		"libvirt-daemon": "libvirt-daemon", "perl-pathtools": "perl-PathTools"} {
		primary, err := os.ReadFile(filepath.Join(public, "repodata", file+"-fc32.xml"))
		if err != nil {
			t.Fatal(err)
		}
		available, err := repodata.ReadPrimary(file, bytes.NewReader(primary), "x86_64")
		if err != nil {
			t.Fatal(err)
		}
		d := dnf(t.TempDir())
		d.publish(t, primary)
		if verdict := d.judge(t, problem(t, nil, available, request), []string{request}, false); verdict == "unsolvable" {
			t.Errorf("%s has no solution", request)
		} else {
			verdicts[verdict]++
		}
		for i := 0; i < len(available); i += len(available)/4 + 1 {
			verdicts[d.judge(t, problem(t, nil, available, available[i].Name), []string{available[i].Name}, false)]++
		}
	}
	t.Log(verdicts)
}
