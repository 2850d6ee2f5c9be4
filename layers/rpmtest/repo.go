package rpmtest

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// RepoOptions say how a repository is published.
type RepoOptions struct {
	Key         *Key   // signs the packages and repomd.xml; nil leaves them unsigned
	Compression string // of the metadata: "gz" (the default), "xz" or "zst"
}

// Repo writes a repository of the packages in dir, each at its Location.
func Repo(t T, dir string, o RepoOptions, packages ...Package) {
	t.Helper()
	var primary, filelists bytes.Buffer
	const xmlns = `xmlns="http://linux.duke.edu/metadata/`
	fmt.Fprintf(&primary, `<metadata %scommon" xmlns:rpm="http://linux.duke.edu/metadata/rpm" packages="%d">`+"\n",
		xmlns, len(packages))
	fmt.Fprintf(&filelists, `<filelists %sfilelists" packages="%d">`+"\n", xmlns, len(packages))
	for _, p := range packages {
		data := RPM(t, p, o.Key)
		write(t, filepath.Join(dir, p.Location()), data)
		described := Describe(t, p)
		described.Location, described.Checksum.Hex, described.Size = p.Location(), digest(data), int64(len(data))
		writePrimary(&primary, described)
		writeFilelist(&filelists, described)
	}
	index := "<repomd " + xmlns + "repo\">\n<revision>1</revision>\n" +
		writeData(t, dir, o, "primary", primary.String()+"</metadata>\n") +
		writeData(t, dir, o, "filelists", filelists.String()+"</filelists>\n") + "</repomd>\n"
	write(t, filepath.Join(dir, "repodata/repomd.xml"), []byte(xmlHeader+index))
	signIndex(t, dir, o.Key)
}

const xmlHeader = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"

func writeData(t T, dir string, o RepoOptions, kind, text string) string {
	extension := cmp.Or(o.Compression, "gz")
	data := Compress(t, extension, []byte(xmlHeader+text))
	location := fmt.Sprintf("repodata/%s-%s.xml.%s", digest(data), kind, extension)
	write(t, filepath.Join(dir, location), data)
	return fmt.Sprintf(`<data type="%s"><checksum type="sha256">%s</checksum><location href="%s"/><size>%d</size></data>`+"\n",
		kind, digest(data), location, len(data))
}

func signIndex(t T, dir string, key *Key) {
	if key != nil {
		path := filepath.Join(dir, "repodata/repomd.xml")
		write(t, path+".asc", key.signArmored(t, File{Source: path}.content(t)))
		write(t, path+".key", key.Public())
	}
}

func versionAttributes(v rpm.EVR) string {
	text := fmt.Sprintf(`epoch="%s" ver="%s"`, cmp.Or(v.Epoch, "0"), html.EscapeString(v.Version))
	if v.Release != "" {
		text += fmt.Sprintf(` rel="%s"`, html.EscapeString(v.Release))
	}
	return text
}

func writePrimary(w io.Writer, p *rpm.Package) {
	fmt.Fprintf(w,
		`<package type="rpm"><name>%s</name><arch>%s</arch><version %s/><checksum type="sha256" pkgid="YES">%s</checksum>`+
			`<size package="%d"/><location href="%s"/><format><rpm:license>%s</rpm:license><rpm:sourcerpm>%s</rpm:sourcerpm>`,
		html.EscapeString(p.Name), p.Arch, versionAttributes(p.EVR), p.Checksum.Hex, p.Size,
		html.EscapeString(p.Location), html.EscapeString(p.License), html.EscapeString(p.SourceRPM))
	writeDeps(w, "provides", p.Provides)
	writeDeps(w, "requires", p.Requires)
	writeDeps(w, "conflicts", p.Conflicts)
	writeDeps(w, "obsoletes", p.Obsoletes)
	for _, path := range p.Files {
		if strings.HasPrefix(path, "/etc/") || strings.Contains(path, "bin/") { // as createrepo chooses
			fmt.Fprintf(w, "<file>%s</file>", html.EscapeString(path))
		}
	}
	fmt.Fprintln(w, "</format></package>")
}

func writeDeps(w io.Writer, kind string, deps []rpm.Dep) {
	flags := map[string]string{"<": "LT", "<=": "LE", "=": "EQ", ">=": "GE", ">": "GT"}
	fmt.Fprintf(w, "<rpm:%s>", kind)
	for _, d := range deps {
		fmt.Fprintf(w, `<rpm:entry name="%s"`, html.EscapeString(d.Name))
		if d.Op != 0 {
			fmt.Fprintf(w, ` flags="%s" %s`, flags[d.Op.String()], versionAttributes(rpm.ParseEVR(d.Version)))
		}
		fmt.Fprint(w, "/>")
	}
	fmt.Fprintf(w, "</rpm:%s>", kind)
}

func writeFilelist(w io.Writer, p *rpm.Package) {
	fmt.Fprintf(w, `<package pkgid="%s" name="%s" arch="%s"><version %s/>`,
		p.Checksum.Hex, html.EscapeString(p.Name), p.Arch, versionAttributes(p.EVR))
	for _, path := range p.Files {
		fmt.Fprintf(w, "<file>%s</file>", html.EscapeString(path))
	}
	fmt.Fprintln(w, "</package>")
}

// Metalink returns a metalink for the repository in dir, served at each of baseURLs.
func Metalink(t T, dir string, baseURLs ...string) []byte {
	t.Helper()
	index, err := os.ReadFile(filepath.Join(dir, "repodata/repomd.xml"))
	must(t, err)
	text := fmt.Appendf([]byte(xmlHeader),
		`<metalink version="3.0" xmlns="http://www.metalinker.org/"><files><file name="repomd.xml">`+
			`<size>%d</size><verification><hash type="sha256">%s</hash></verification><resources>`, len(index), digest(index))
	for i, base := range baseURLs {
		scheme, _, _ := strings.Cut(base, ":")
		text = fmt.Appendf(text, `<url protocol="%[1]s" type="%[1]s" preference="%d">%s/repodata/repomd.xml</url>`,
			scheme, 100-i, html.EscapeString(strings.TrimSuffix(base, "/")))
	}
	return append(text, "</resources></file></files></metalink>\n"...)
}

// Compress packs data, cheaply, as "gz", "xz" or "zst".
func Compress(t T, extension string, data []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	var w io.WriteCloser
	var err error
	switch extension {
	case "gz":
		w, err = gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	case "xz":
		w, err = xz.NewWriter(&packed)
	case "zst":
		w, err = zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17))
	default:
		err = fmt.Errorf("unknown compression %q", extension)
	}
	must(t, err)
	_, err = w.Write(data)
	must(t, cmp.Or(err, w.Close()))
	return packed.Bytes()
}
