package secrets

import (
	"strings"
	"testing"
)

func TestAValueAsPeopleSaveIt(t *testing.T) {
	for typed, want := range map[string]string{
		"a b": "a b", "a b\n": "a b", "\ufeffa b\r\n": "a b", "\na b\n  \n": "a b", "a\r\n b \r\n": "a\n b \n",
		"sesame \n": "error: the secret starts or ends with a space", " \n": "error: the secret is empty",
		"sesame\xff": "base64", strings.Repeat("sesame", MaxValue): "at most 1 MiB",
	} {
		got, err := ParseValue("input", []byte(typed))
		if err != nil {
			got = err.Error()
		}
		if err == nil && got != want || !strings.Contains(got, want) || strings.Contains(got, "sesame") {
			t.Errorf("%.20q: got %q, want %q", typed, got, want)
		}
	}
}
