//go:build real

package rpmdb_test

import (
	"cmp"
	"database/sql"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

const database = rpmtest.DatabaseDir + "/rpmdb.sqlite"

// unpack puts a package's files where place says, all dated at.
func unpack(t *testing.T, root string, a *rpm.Archive, at time.Time) {
	for _, f := range a.Files {
		where, present := place(f.Path)
		if !present {
			continue
		}
		check(t, os.MkdirAll(filepath.Dir(root+where), 0o755))
		if f.Mode.IsDir() {
			check(t, cmp.Or(os.MkdirAll(root+where, 0o755), os.Chmod(root+where, f.Mode)))
		} else if f.Link != "" {
			check(t, os.Symlink(f.Link, root+where))
		}
	}
	check(t, a.Walk(func(f *rpm.File, body io.Reader) error {
		where, present := place(f.Path)
		if !present {
			return nil
		}
		data, err := io.ReadAll(body)
		return cmp.Or(err, os.WriteFile(root+where, data, 0o600), os.Chmod(root+where, f.Mode), os.Chtimes(root+where, at, at))
	}))
}

// indexRows returns every row of every index, by package name.
func indexRows(t *testing.T, path string) (all []string) {
	db, err := sql.Open("sqlite", path)
	check(t, err)
	defer db.Close()
	column := func(query string) (values []string) {
		rows, err := db.Query(query)
		check(t, err)
		defer rows.Close()
		for rows.Next() {
			values = append(values, "")
			check(t, rows.Scan(&values[len(values)-1]))
		}
		check(t, rows.Err())
		return values
	}
	for _, table := range column("SELECT name FROM sqlite_master WHERE sql LIKE '%FOREIGN KEY%'") {
		all = append(all, column("SELECT '"+table+" ' || n.key || ' ' || quote(i.key) || ' ' || i.idx FROM '"+
			table+"' i JOIN Name n USING (hnum)")...)
	}
	slices.Sort(all)
	return all
}

func TestRealRPMAcceptsTheDatabase(t *testing.T) {
	root, repo, key := t.TempDir(), t.TempDir(), rpmtest.NewKey(t)
	rpmtest.RealRoot(t, root, rpmtest.Base("x86_64")...)
	contents := rpmtest.RealContents(t)
	packages := slices.Concat(rpmtest.Kubernetes("1.34.3", "x86_64", contents),
		rpmtest.CRIO("1.34.2", "x86_64", nil), rpmtest.Fedora("x86_64", contents),
		[]rpmtest.Package{{
			Name: "odd", Requires: []string{"/opt/cni/bin/bridge",
				"(socat if ipset else (ethtool or other))"}, Conflicts: []string{"(other unless ipset)"},
			Scripts: map[string]string{"triggerin -- ipset, socat": ":",
				"filetriggerin -- /usr/lib": ":", "transfiletriggerin -- /usr/bin /etc": ":"},
		}})
	rpmtest.RealRepo(t, repo, rpmtest.RepoOptions{Key: key}, packages...)
	var added []rpmdb.Added
	for _, p := range packages {
		a, err := rpm.Open(filepath.Join(repo, p.Location()), p.Name, rpm.Trust{Keys: key.Keyring()})
		check(t, err)
		unpack(t, root, a, time.Unix(0, 0))
		added = append(added, rpmdb.Added{Header: a.Header, Place: place, ModTime: time.Unix(0, 0)})
	}
	again := filepath.Join(t.TempDir(), "again")
	check(t, cmp.Or(rpmdb.Write(again, root+database, added), rpmdb.Write(root+database, root+database, added)))
	if !slices.Equal(content(t, again), content(t, root+database)) {
		t.Error("two writes differ")
	}

	for _, c := range [][2]string{
		{"-q kubelet ethtool glibc", "kubelet-1.34.3-150500.1.1.x86_64 ethtool-6.15-1.fc44.x86_64 glibc-2.43-1.fc44.x86_64"},
		{"-qf --qf %{NAME}\\n /usr/libexec/cni/bridge /usr/bin/ipset", "kubernetes-cni ipset"},
		{"-q --qf %{NAME}\\n --whatprovides conntrack libipset.so.13()(64bit)", "conntrack-tools ipset-libs"},
		{"-q --qf %{NAME}\\n --whatrequires kubernetes-cni", "kubelet"},
		{"-Va", ""},
		{"--verifydb", ""},
	} {
		out, err := rpmtest.Command(root, strings.Fields(c[0])...).CombinedOutput()
		if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != c[1] {
			t.Errorf("rpm %s: %v\n%s", c[0], err, out)
		}
	}
	check(t, os.WriteFile(root+"/usr/libexec/cni/bridge", []byte("changed"), 0o755))
	if out, err := rpmtest.Command(root, "-V", "kubernetes-cni").CombinedOutput(); err == nil ||
		!strings.Contains(string(out), "/usr/libexec/cni/bridge") {
		t.Errorf("rpm -V misses a change to a moved file: %s", out)
	}

	ours := indexRows(t, root+database)
	if out, err := rpmtest.Command(root, "--rebuilddb").CombinedOutput(); err != nil {
		t.Fatalf("rpm --rebuilddb: %v\n%s", err, out)
	}
	if theirs := indexRows(t, root+database); len(ours) == 0 || !slices.Equal(ours, theirs) {
		t.Errorf("the indexes differ from those that rpm rebuilds:\nonly ours: %q\nonly rpm's: %q",
			without(ours, theirs), without(theirs, ours))
	}
}

func without(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(row string) bool { return slices.Contains(b, row) })
}
