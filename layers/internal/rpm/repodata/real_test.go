//go:build real

package repodata_test

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm/repodata"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

func TestRealCreaterepo(t *testing.T) { checkRepo(t, rpmtest.RealRepo) }

func public(t testing.TB, name string) []byte {
	if os.Getenv("IMGFORGE_PUBLIC") == "" {
		t.Fatal("IMGFORGE_PUBLIC must name the folder that holds repodata/")
	}
	return content(t, os.Getenv("IMGFORGE_PUBLIC"), "repodata", name)
}

func TestRealPublicFedoraDocuments(t *testing.T) {
	index, err := repodata.ParseIndex("repomd.xml", bytes.NewReader(public(t, "repomd.xml")))
	if err != nil || !strings.HasSuffix(index.Primary.Location, "-primary.xml.gz") || index.Filelists.Size != 49159646 {
		t.Errorf("%+v, %v", index, err)
	}
	text := public(t, "metalink.xml")
	m, err := repodata.ParseMetalink("metalink.xml", bytes.NewReader(text))
	if err != nil || len(m.Mirrors) != bytes.Count(text, []byte(`<url protocol="http`)) ||
		!strings.HasPrefix(m.Mirrors[0], "https://") {
		t.Errorf("%+v, %v", m, err)
	}
}

// BenchmarkPublicFedoraSizedPrimary reads 75,000 packages: real entries, repeated under new names.
func BenchmarkPublicFedoraSizedPrimary(b *testing.B) {
	text := string(public(b, "libvirt-daemon-fc32.xml"))
	body := text[strings.Index(text, "<package "):strings.LastIndex(text, "</metadata>")]
	primary := []byte("<metadata>")
	for i := range 75_000 / strings.Count(body, "<package ") {
		primary = append(primary,
			strings.NewReplacer("<name>", fmt.Sprint("<name>", i), `name="`, fmt.Sprint(`name="`, i%50)).Replace(body)...)
	}
	b.SetBytes(int64(len(primary)))
	primary = rpmtest.Compress(b, "zst", append(primary, "</metadata>"...))
	for b.Loop() {
		packages, err := repodata.ReadPrimary("primary", bytes.NewReader(primary), "x86_64")
		if err != nil {
			b.Fatal(err)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc-uint64(len(primary)))/1e6, "MB-kept")
		b.ReportMetric(float64(len(packages)), "packages")
	}
}
