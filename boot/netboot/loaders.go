package netboot

import "strings"

// LoaderPath is where a server has iPXE's programs and the shims, below its URL.
const LoaderPath = "assets/" + loaderFolder

const loaderFolder = "ipxe/"

// Fedora's shims hold the certificate that its kernels are signed with. Under Secure Boot, iPXE starts a kernel through them.
const (
	FedoraShimX64   = "fedora/shimx64.efi"
	FedoraShimARM64 = "fedora/shimaa64.efi"
)

// AddLoaders adds boot programs to the assets, for firmware that fetches them over HTTP.
func (s *Site) AddLoaders(loaders map[string][]byte) {
	for name, program := range loaders {
		s.Assets[loaderFolder+name] = Asset{Data: program}
	}
}

// ShimCommands returns the lines of an entry script that load Fedora's shim, if the site has it. base is empty,
// or the site's URL with a slash. iPXE uses the shim only for a kernel that the firmware refuses,
// and versions before 2.0, which lack the command, go on without it.
func (s *Site) ShimCommands(base string) string {
	var b strings.Builder
	for _, shim := range []struct{ arch, file string }{{"x86_64", FedoraShimX64}, {"arm64", FedoraShimARM64}} {
		if _, found := s.Assets[loaderFolder+shim.file]; found {
			b.WriteString("iseq ${platform} efi && iseq ${buildarch} " +
				shim.arch + " && shim " + base + LoaderPath + shim.file + " ||\n")
		}
	}
	return b.String()
}
