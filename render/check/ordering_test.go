package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/checktest"
)

// chain is a config of units that each wait for the one before. The first waits for first.
func chain(length int, first string) string {
	var text strings.Builder
	text.WriteString("systemd:\n  units:\n")
	for i := range length {
		name := fmt.Sprintf("u%d.service", i)
		text.WriteString("    - " + strings.TrimLeft(indent(ordered(name, "After="+first, "multi-user.target").text, 6), " "))
		first = name
	}
	return text.String()
}

func TestALongChainIsACycleOnlyIfItCloses(t *testing.T) {
	want(t, checktest.Stock(t, check.Rules, chain(200, "network.target")))
	findings := checktest.Stock(t, check.Rules, chain(200, "u99.service"))
	want(t, findings, "site.bu:7 error unit-cycle")
	if len(findings) == 1 && strings.Count(findings[0].Message, "→") != 100 {
		t.Errorf("the cycle has not 100 units: %s", findings[0].Message)
	}
}

func BenchmarkChainOfUnits(b *testing.B) {
	for _, length := range []int{500, 1000, 3000} {
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			text := chain(length, "network.target")
			for b.Loop() {
				if findings := checktest.Stock(b, check.Rules, text); len(findings) > 0 {
					b.Fatal(findings)
				}
			}
		})
	}
}
