package selinux

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"
)

func load(files map[string]string) (*Contexts, error) {
	return Load("fc", func(name string) ([]byte, error) {
		if text, ok := files[name]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	})
}

func TestPrecedence(t *testing.T) {
	c, err := load(map[string]string{
		"fc": `# a comment
/usr/bin/a\.sh    --  literal
/usr/.*               usr
/usr/bin(/.*)?        bin
/usr/s?bin/kubelet.*  --  kubelet
/usr/bin/.*\.sh       script
/usr/lib/x(/.*)?  -d  folder
/usr/lib/none/.*      <<none>>
/usr/libs?/optional   optional
`,
		"fc.local":     "/usr/bin/kubelet-site.* local\n",
		"fc.subs":      "/site /usr/sbin\n",
		"fc.subs_dist": "/usr/lib64 /wrong\n/usr/lib64 /usr/lib\n/usr/sbin /usr/bin\n/sysroot /\n",
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		path string
		mode fs.FileMode
		want string
	}{
		{"/usr/bin/a.sh", 0, "literal"}, {"/usr/bin/aXsh", 0, "bin"}, {"/usr/bin/a.sh", fs.ModeSymlink, "script"},
		{"/usr/bin/kubelet", 0o755, "kubelet"}, {"/usr/bin/kubelet", fs.ModeSymlink, "bin"},
		{"/usr/bin/kubelet-site", 0, "local"},
		{"/usr/lib64/x/y", fs.ModeDir, "folder"}, {"/usr/lib64/x/y", 0, "usr"}, {"/usr/lib64x/x", fs.ModeDir, "usr"},
		{"/site/a.sh", 0, "literal"}, {"/sysroot/usr/bin", fs.ModeDir, "bin"}, {"/usr/lib/optional", 0, "optional"},
		{"/usr/lib/none/a", 0, ""}, {"/etc", fs.ModeDir, ""},
	} {
		if got, err := c.Label(tc.path, tc.mode); got != tc.want || err != nil {
			t.Errorf("%s (%v): got %q, %v; want %q", tc.path, tc.mode, got, err, tc.want)
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{"\n/usr": "fc:2: the line has no label",
		"/usr -x a": `fc:1: unknown file type "-x"`, "/usr/(?!a) a": "fc:1: error parsing regexp"} {
		c, err := load(map[string]string{"fc": text})
		if err == nil {
			_, err = c.Label("/usr/b", 0)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// FuzzPrefix checks that the short cut by prefix never hides a match.
func FuzzPrefix(f *testing.F) {
	f.Add(`/usr/libs?/a`, "/usr/lib/a")
	f.Add(`/a\.b|/c`, "/c")
	f.Add(`/a[(]|/c`, "/c")
	f.Add(`/a\d+`, "/a1")
	f.Fuzz(func(t *testing.T, pattern, path string) {
		prefix, whole := literalPrefix(pattern)
		re, err := regexp.Compile("(?s)^" + pattern + "$")
		ascii := !strings.ContainsFunc(pattern, func(r rune) bool { return r > 127 }) // libselinux refuses the rest
		if err == nil && ascii && re.MatchString(path) && (!strings.HasPrefix(path, prefix) || whole && path != prefix) {
			t.Errorf("%q matches %q, which does not start with %q", pattern, path, prefix)
		}
	})
}
