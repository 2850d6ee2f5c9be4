package media

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/imgforge/imgforge/internal/imagerecord"
)

// Platforms are the IDs that tell Ignition where to look for a config.
var Platforms = []string{
	"qemu", "metal", "openstack", "proxmoxve",
	"akamai", "aliyun", "applehv", "aws", "azure", "azurestack", "cloudstack", "digitalocean", "exoscale", "gcp", "hetzner",
	"hyperv", "ibmcloud", "kubevirt", "nutanix", "oraclecloud", "scaleway", "upcloud", "virtualbox", "vmware", "vultr",
}

var platformAliases = map[string]string{"libvirt": "qemu", "proxmox": "proxmoxve"}

func (r Request) defaultPlatform() string {
	if r.Format == imagerecord.QCOW2 {
		return "qemu"
	}
	return "metal"
}

func (r Request) platform() string {
	return cmp.Or(platformAliases[r.Platform], r.Platform, r.defaultPlatform())
}

// platformArguments turns a metal disk's arguments into a platform's. table is
// the disk's /boot/coreos/platforms.json, if it has one.
func platformArguments(platform, arch string, table []byte) (k kernelArguments, err error) {
	if platform == "metal" {
		return k, nil
	}
	var consoles map[string]struct {
		Arguments []string `json:"kernel_arguments"`
	}
	if len(table) > 0 {
		if err := json.Unmarshal(table, &consoles); err != nil {
			return k, fmt.Errorf("read the disk's platforms.json: %w", err)
		}
	}
	k.Remove = append(consoles["metal"].Arguments, "ignition.platform.id=metal")
	k.Add = append([]string{"ignition.platform.id=" + platform}, consoles[platform].Arguments...)
	if consoles == nil && arch == "x86_64" && slices.Contains([]string{"qemu", "openstack", "proxmoxve"}, platform) {
		k.Add = append(k.Add, "console=tty0", "console=ttyS0,115200n8")
	}
	return k, nil
}
