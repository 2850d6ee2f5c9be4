package kube

import (
	"cmp"
	_ "embed"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/project"
)

//go:embed rejoin.sh
var rejoinScript string

// If the script fails or times out, the kubelet does not start, and systemd tries both again.
const rejoinDropIn = `[Service]
ExecStartPre=/usr/bin/bash /etc/imgforge/rejoin.sh
`

// CheckRejoin says why a node cannot be rendered to rejoin etcd.
func (c *Cluster) CheckRejoin(n *project.Node) error {
	const rule = "rejoin"
	switch masters := len(c.project.Masters); {
	case !n.Role.Master:
		return diag.Errorf(n.Pos, rule, "%s is not a master, so it has no etcd member to replace", n.Output()).WithHint("boot it from its ordinary config").Err()
	case masters < 3:
		return diag.Errorf(n.Pos, rule, "%s has no cluster to rejoin: with 1 of %d masters lost, etcd has no quorum", n.Name, masters).
			WithHint("restore etcd from a snapshot; the ordinary config starts an empty cluster").Err()
	}
	return nil
}

// EtcdPeers returns the client URLs of the other masters' members.
func (c *Cluster) EtcdPeers(n *project.Node) (urls []string) {
	for _, master := range c.project.Masters {
		if master != n && n.Role.Master {
			urls = append(urls, etcdURL(addressOf(master), 2379))
		}
	}
	return urls
}

// rejoining returns etcd with flags under which it cannot form a cluster, whatever the user's are.
func (c component) rejoining() component {
	delete(c.extraArgs, "force-new-cluster")
	c.extraArgs["initial-cluster-state"] = "existing"
	return c
}

func (c component) arg(name string) string { return cmp.Or(c.extraArgs[name], c.baseArgs[name]) }

// onHost returns where a path of the pod is on the node.
func (c component) onHost(path string) string {
	found, longest := path, 0
	for _, v := range addVolumes(c.baseVolumes, c.extraVolumes...) {
		if strings.HasPrefix(path+"/", v.MountPath+"/") && len(v.MountPath) > longest {
			found, longest = v.HostPath+path[len(v.MountPath):], len(v.MountPath)
		}
	}
	return found
}

func (c *Cluster) rejoinFiles(n *project.Node) []butane.File {
	if !n.Rejoin {
		return nil
	}
	etcd := c.etcd(n)
	var members []string
	for _, master := range c.project.Masters {
		members = append(members, etcdURL(addressOf(master), 2380))
	}
	log := cmp.Or(etcd.arg("wal-dir"), etcd.arg("data-dir")+"/member/wal")
	settings := fmt.Sprintf("NAME=%s\nPEER_URL=%s\nLOG=%s\nPKI=%s\nMEMBERS=%s\nENDPOINTS=%s\n",
		ShellWord(n.Name), ShellWord(etcd.arg("initial-advertise-peer-urls")), ShellWord(etcd.onHost(log)), pkiDir+"/etcd",
		ShellWord(strings.Join(members, " ")), ShellWord(strings.Join(c.EtcdPeers(n), " ")))
	const note = "replaces this master's etcd member"
	return []butane.File{
		file("/etc/imgforge/rejoin.sh", 0o644, rejoinScript, note),
		file("/etc/imgforge/rejoin.env", 0o644, settings, note),
		file("/etc/systemd/system/kubelet.service.d/20-imgforge-rejoin.conf", 0o644, rejoinDropIn, note),
	}
}

// ShellWord quotes text for bash, which can hold any byte but NUL.
func ShellWord(text string) string {
	word, err := syntax.Quote(strings.ReplaceAll(text, "\x00", ""), syntax.LangBash)
	if err != nil {
		panic(err) // bash can quote all else
	}
	return word
}
