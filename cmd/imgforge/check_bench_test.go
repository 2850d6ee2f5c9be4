//go:build real

package main

import (
	"path/filepath"
	"testing"

	"github.com/imgforge/imgforge/internal/nodetest"
)

// BenchmarkCheckFile counts the start of each process too.
func BenchmarkCheckFile(b *testing.B) {
	imgforge := shipped(b)
	dir := nodetest.Project(b, map[string]string{"cluster.yaml": "version: 1\npayload: download\n"})
	const small = "../../internal/check/testdata/faults/exec-not-executable/good.bu"
	rendered := nodetest.Project(b, map[string]string{"cluster.yaml": fleet(2), "waivers.yaml": "waivers: [{rule: program-missing, path: '*', reason: the image has them}]\n"})
	measure(b, imgforge, "-C", rendered, "render")
	large := filepath.Join(rendered, "out/w1.bu")
	for b.Loop() {
		compare := func(name, file string, args ...string) {
			ours := median(21, func() cost { return measure(b, imgforge, append([]string{"-C", dir, "check", file}, args...)...) })
			theirs := median(21, func() cost { return measure(b, "butane", "--strict", file) })
			b.ReportMetric(ours.milliseconds, name+"-cpu-ms")
			b.ReportMetric(ours.milliseconds/theirs.milliseconds, name+"-over-butane")
		}
		compare("small", small)
		compare("large", large, "--waivers", filepath.Join(rendered, "waivers.yaml"))
		compare("in-role", small, "--role", "master")
	}
}
