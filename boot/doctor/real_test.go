//go:build real

package doctor

import "testing"

func TestRealToolsAreAllFound(t *testing.T) {
	report, err := Examine(t.Context(), "x86_64")
	if err != nil {
		t.Fatal(err)
	}
	for _, tool := range report.Tools {
		if !tool.Found {
			t.Errorf("%s is missing: %s", tool.Name, tool.Detail)
		}
	}
	if report.Accelerator == "" || (report.Accelerator == "tcg") != (report.WhyEmulated != "") {
		t.Errorf("accelerator %q, because %q", report.Accelerator, report.WhyEmulated)
	}
}
