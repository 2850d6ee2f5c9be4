package media

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/profiles"
)

// InitrdName is what a boot loader must call the second initrd.
const InitrdName = "disk"

// Boot is one node's network boot.
type Boot struct {
	Node   *profiles.Node
	Config *ignition.Config // the node's own, for its kernel arguments; may be nil
	// These are URLs, which may hold iPXE's ${settings}. Initrd is that of what
	// the function Initrd returns, if the node has one.
	Kernel, Initramfs, Rootfs, Ignition, Initrd string
	Extra                                       kargs.List // further kernel arguments
}

// KernelArguments returns the live system's command line.
func (b Boot) KernelArguments() kargs.List {
	// Under UEFI, older kernels load only the initrds that are named here.
	arguments := kargs.List{"initrd=main"}
	if b.Initrd != "" {
		arguments = append(arguments, "initrd="+InitrdName)
	}
	arguments = append(arguments, "ignition.firstboot", "ignition.platform.id=metal",
		"coreos.live.rootfs_url="+b.Rootfs, "ignition.config.url="+b.Ignition)
	line := append(arguments, networkArguments(b.Node)...).Line()
	return kargs.Parse(argumentsFor(b.Node.Role, b.Config, b.Extra).Apply(line))
}

// scriptURL is one word of an iPXE script.
var scriptURL = regexp.MustCompile(`^[^\pC\pZ"'\\#;|]+$`)

// IPXE returns the script that boots the node.
func (b Boot) IPXE() ([]byte, error) {
	if err := argumentsFor(b.Node.Role, b.Config, b.Extra).Add.CheckForScript(); err != nil {
		return nil, err
	}
	urls := []string{b.Kernel, b.Initramfs, b.Rootfs, b.Ignition}
	if b.Initrd != "" || needsInitrd(b.Node) {
		urls = append(urls, b.Initrd)
	}
	if i := slices.IndexFunc(urls, func(url string) bool { return !scriptURL.MatchString(url) }); i >= 0 {
		return nil, diag.Errorf(diag.Pos{}, "bad-url", "iPXE cannot fetch %q", urls[i]).
			WithHint("percent-encode spaces, quotes and any of \\ # ; |").Err()
	}
	script := fmt.Appendf(nil, "#!ipxe\nkernel %s %s\ninitrd --name main %s\n",
		b.Kernel, b.KernelArguments().Line(), b.Initramfs)
	if b.Initrd != "" {
		script = fmt.Appendf(script, "initrd --name %s %s\n", InitrdName, b.Initrd)
	}
	return append(script, "boot\n"...), nil
}
