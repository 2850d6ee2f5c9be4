//go:build rig

package rig_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/imgforge/imgforge/layers/upstreamtest"
	"github.com/imgforge/imgforge/render/nodetest"
	"github.com/imgforge/imgforge/testdata/rig"
)

// upgradable is a machine without Kubernetes that may reboot. The lab tests what an upgrade does to a cluster.
type upgradable struct {
	project
	settings
	t     *testing.T
	login []string // the flags that reach it
}

func startUpgradable(t *testing.T, payload string) *upgradable {
	key, err := nodetest.NewSSHKey(t.TempDir())
	must(t, err)
	u := &upgradable{t: t}
	u.cluster = "sshKeys: [" + key.Public + "]\n" + strings.Replace(loneMaster, "role: master", "role: plain", 1)
	if payload == "image" { // no other can have kernel arguments
		u.cluster = baked + u.cluster
	}
	u.files = map[string]string{
		"profiles/plain.yaml": "version: 1\npayload: " + payload + "\nlayers: [site]\n",
		"layers/site.yaml":    "version: 1\nfiles: [{path: /usr/share/site/edition, inline: first}]\n",
	}
	u.project = newProject(t, u.settings)
	cluster := u.start(t)
	access, err := cluster.Expose()
	must(t, err)
	u.login = []string{"--ssh-key", key.File, "--address", access.SSH["m1"]}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { cluster.Stay(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return u
}

func (u *upgradable) change(command ...string) {
	u.t.Helper()
	u.imgforge(u.t, append(append(command, "--node=m1", "--yes", "--settle=0"), u.login...)...)
}

// moveOn changes the project's OS release and its layer.
func (u *upgradable) moveOn() {
	u.t.Helper()
	u.serveNextRelease(u.t)
	// Nothing serves that URL: an upgrade sends the extension over SSH.
	u.os = "  release: " + rig.NextRelease + "\n  extensionURL: http://192.0.2.1/images\n"
	u.files["layers/site.yaml"] = strings.Replace(u.files["layers/site.yaml"], "first", "second", 1)
	u.configure(u.t, u.settings)
	u.imgforge(u.t, "lock")
}

// want checks for words, or with ! for their absence, in the node's release, its layer's file and its kernel arguments.
func (u *upgradable) want(words ...string) {
	u.t.Helper()
	const facts = "grep OSTREE_VERSION /usr/lib/os-release; cat /usr/share/site/edition /proc/cmdline /etc/site.conf 2>&1; true"
	got := u.imgforge(u.t, append(append([]string{"ssh"}, u.login...), "m1", facts)...)
	for _, word := range words {
		if word, lacks := strings.CutPrefix(word, "!"); strings.Contains(got, word) == lacks {
			u.t.Errorf("want %q in:\n%s", words, got)
			return
		}
	}
}

func TestLongUpgradeOfTheImageAndBack(t *testing.T) {
	u := startUpgradable(t, "image")
	u.cluster = strings.Replace(u.cluster, "kernelArguments: [", "kernelArguments: [site.image=2, ", 1)
	u.moveOn()
	u.change("upgrade")
	u.want(rig.NextRelease, "second", "site.image=2")

	u.files["profiles/plain.yaml"] += "butane: [site.bu]\n"
	u.files["profiles/site.bu"] = "variant: fcos\nversion: 1.5.0\nkernel_arguments: {should_exist: [site.config]}\n" +
		"storage: {files: [{path: /etc/site.conf, contents: {inline: applied-later}}]}\n"
	u.configure(t, u.settings)
	u.change("apply", "--reboot")
	u.want(rig.NextRelease, "site.image=2", "site.config", "applied-later")

	u.change("upgrade", "--rollback")
	u.want(upstreamtest.FirstRelease, "first", "!site.image", "site.config", "applied-later")
}

func TestLongUpgradeOfTheExtensionAndBack(t *testing.T) {
	u := startUpgradable(t, "extension")
	u.moveOn()
	u.change("upgrade")
	u.want(rig.NextRelease, "second")
	u.change("upgrade", "--rollback")
	u.want(upstreamtest.FirstRelease, "first")
}
