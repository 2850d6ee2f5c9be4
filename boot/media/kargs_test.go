package media

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/kargs"
)

func TestKernelArgumentsOfTheConfigAreOnTheCommandLine(t *testing.T) {
	r := rendered(t, "butane: [k.bu]", map[string]string{
		"k.bu": "variant: fcos\nversion: 1.5.0\nkernel_arguments: {should_exist: [wanted, from.role], should_not_exist: [bad]}\n",
	})
	if got := argumentsFor(r.Node.Role, r.Config, []string{"extra"}).
		Apply("bad bad keep bad=1 wanted.not"); got != "keep bad=1 wanted.not from.role wanted extra" {
		t.Error(got)
	}
}

func TestOneListKeepsItsRepeats(t *testing.T) {
	const pages = "hugepagesz=1G hugepages=8 hugepagesz=2M hugepages=8"
	r := rendered(t, "", map[string]string{
		"profiles/plain.yaml": "version: 1\nkernelArguments: [" + strings.ReplaceAll(pages, " ", ", ") + "]\n",
	})
	for _, line := range []string{"", pages} {
		if got := argumentsFor(r.Node.Role, r.Config, []string{"hugepages=8"}).Apply(line); got != pages {
			t.Errorf("%q became %q", line, got)
		}
	}
}

func TestADiskTakesNoVariable(t *testing.T) {
	fails(t, kargs.List{"a", "memmap=4G$12G"}.CheckForDisk(), `"memmap=4G$12G"`)
	must(t, kargs.List{`memmap=4G\$12G`, `dyndbg="file a.c +p"`}.CheckForDisk())
}
