//go:build real

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

const threeMasters = `version: 1
kubernetes: {endpoint: 192.0.2.10}
nodes:
  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: m2, role: master, address: 192.0.2.12/24}
  - {name: m3, role: master, address: 192.0.2.13/24}
`

// repeated formats a text with its number until it has about size bytes.
func repeated(format string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// definitions returns CRDs of 200 kB each, with the words and fields that make redaction look twice.
func definitions(size int) string {
	const head = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: things%[1]d.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: things%[1]d, kind: Thing%[1]d}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`
	const property = `          field%[1]d:
            description: |-
              Setting %[1]d of the thing. It may name a key of a secret in the same namespace.
              More info: https://example.com/docs/concepts/overview/working-with-objects/names/
            type: object
            properties:
              name:
                description: Name of the referent.
                type: string
              value:
                description: What the variable is set to.
                type: string
              secretKeyRef:
                type: string
`
	return repeated(head+repeated(property, 200_000), size)
}

// BenchmarkDiff changes one line that many nodes share, and compares diff with a render of the same project.
func BenchmarkDiff(b *testing.B) {
	imgforge := shipped(b)
	embedding := func(nodes int) map[string]string {
		return map[string]string{
			"cluster.yaml": fleet(nodes) + "butane: [site.bu]\n",
			"site.bu": "{variant: fcos, version: 1.5.0, storage: {files: " +
				"[{path: /etc/large.conf, contents: {local: large.conf}}]}}",
			"large.conf": repeated("option%[1]d = Setting %[1]d of the site\n", 1_000_000),
		}
	}
	for _, test := range []struct {
		name           string
		files          map[string]string
		file, from, to string
	}{
		{"1MB-on-10", embedding(10), "large.conf", "Setting 99 ", "Another "},
		{"1MB-on-50", embedding(50), "large.conf", "Setting 99 ", "Another "},
		{"1MB-on-500", embedding(500), "large.conf", "Setting 99 ", "Another "},
		{"10MB-CRDs-on-3", map[string]string{"cluster.yaml": threeMasters, "addons/crds.yaml": definitions(10_000_000)},
			"addons/crds.yaml", "Setting 99 ", "Another "},
		{"sysctl-on-1000", map[string]string{"cluster.yaml": fleet(1000) + "sysctls: {vm.swappiness: 1}\n"},
			"cluster.yaml", "swappiness: 1", "swappiness: 7"},
	} {
		b.Run(test.name, func(b *testing.B) {
			dir := nodetest.Project(b, test.files)
			measure(b, imgforge, "-C", dir, "render")
			for b.Loop() {
				write := func(text string) {
					if err := os.WriteFile(filepath.Join(dir, test.file), []byte(text), 0o644); err != nil {
						b.Fatal(err)
					}
				}
				// A render that finds its results in place is the cheapest.
				write(test.files[test.file])
				render := median(3, func() cost { return measure(b, imgforge, "-C", dir, "render") })
				write(strings.Replace(test.files[test.file], test.from, test.to, 1))
				diff := median(3, func() cost { return measure(b, imgforge, "-C", dir, "diff") })
				b.ReportMetric(render.milliseconds, "render-cpu-ms")
				b.ReportMetric(diff.milliseconds, "diff-cpu-ms")
				b.ReportMetric(diff.milliseconds/render.milliseconds, "diff/render")
				b.ReportMetric(render.megabytes, "render-MB")
				b.ReportMetric(diff.megabytes, "diff-MB")
			}
		})
	}
}
