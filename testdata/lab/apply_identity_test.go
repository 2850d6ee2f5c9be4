//go:build lab

package lab_test

import (
	"context"
	"strings"
	"testing"
)

func labelsAndTaints(t *testing.T, p pair) {
	const plain, kubelet = "192.0.2.21/24}", "systemctl show --property=MainPID kubelet"
	with := func(settings string) project {
		changed := p.copy(t)
		changed.edit("cluster.yaml", plain, "192.0.2.21/24, "+settings+"}")
		return changed
	}
	node := func() string {
		return p.m1.Must(`kubectl get node w1 --output=json |
			jq -r '(.metadata.labels | to_entries[] | "\(.key)=\(.value)"), (.spec.taints[]? | "\(.key)=\(.value):\(.effect)")'`)
	}
	before := p.w1.Must(kubelet)
	p.m1.Must("kubectl label node w1 theirs=1; kubectl taint node w1 theirs=2:PreferNoSchedule")

	first := with(`labels: {rack: a, gone: b, node-role.kubernetes.io/edge: ""}, ` +
		`taints: ["slow=a:PreferNoSchedule", "gone=b:NoSchedule", "starting=c:NoSchedule"]`)
	contains(t, first.imgforge(0, "apply --node w1 --yes"), "API: set the label rack=a", "API: set the taint gone=b:NoSchedule")
	contains(t, node(), "rack=a", "gone=b\n", "node-role.kubernetes.io/edge=", "slow=a:Prefer", "gone=b:NoSchedule", "starting=c")

	// An agent takes its taint away, and the next apply is killed between the node's files and the API.
	p.m1.Must("kubectl taint node w1 starting-")
	second := with(`labels: {rack: b}, taints: ["slow=b:PreferNoSchedule", "starting=c:NoSchedule"]`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	second.watch(ctx, 3, "apply --node w1 --yes --allow-older", func(line string) {
		if strings.HasPrefix(line, "w1: setting labels") {
			cancel()
		}
	})
	contains(t, node(), "rack=a")
	contains(t, second.imgforge(0, "apply --node w1 --yes"), "still lacks", "API: remove the label gone")
	contains(t, node(), "rack=b", "slow=b:Prefer", "!gone", "!edge", "!starting", "theirs=1", "theirs=2:Prefer")

	p.m1.Must("kubectl label node w1 rack-")
	contains(t, second.imgforge(0, "apply --node w1 --yes"), "set the label rack=b", "its Node lacks a taint")
	contains(t, node(), "rack=b", "!starting")

	p.imgforge(0, "apply --node w1 --yes --allow-older")
	contains(t, p.imgforge(0, "apply --node w1"), "up to date")
	contains(t, node(), "!rack", "!slow", "node-role.kubernetes.io/worker=", "theirs=1", "theirs=2:Prefer")
	contains(t, p.w1.Must(kubelet), before)
	p.m1.Must("kubectl label node w1 theirs-; kubectl taint node w1 theirs-")
}

func accounts(t *testing.T, p pair) {
	const hash = "$1$salt$qJH7.N4xYta3aEG/dfqo/0"
	const database = "cat /etc/passwd /etc/shadow /etc/group /etc/gshadow"
	key, before := newKey(t), p.w1.Must(database)
	const apply = "apply --node w1 --yes --allow-older"
	asOps := " --ssh-user ops --ssh-key " + key.File
	with := func(settings string) project {
		changed := p.copy(t)
		changed.edit(siteBu, "storage:\n", "passwd:\n  groups: [{name: site}]\n  users:\n"+
			"    - {name: ops, ssh_authorized_keys: ['"+key.Public+"'], "+settings+"}\nstorage:\n")
		return changed
	}
	first := with(`groups: [sudo, site], gecos: "O'Neill $(id)", password_hash: '` + hash + `'`)

	failing := first.copy(t)
	failing.edit(siteBu, `ExecStart=/usr/bin/sleep infinity\n`, `Type=oneshot\nExecStart=/usr/bin/false\n`)
	contains(t, failing.imgforge(1, apply), "setting up the user ops", "w1 was rolled back")
	if p.w1.Must(database) != before {
		t.Error("the rollback has left a change in the accounts")
	}

	contains(t, first.imgforge(0, apply), "w1: applied", "!"+hash[8:])
	contains(t, first.imgforge(0, "apply --node w1"+asOps), "up to date", "!drift")
	contains(t, p.w1.Must("getent passwd ops; getent shadow ops; id ops; stat --format='%U %a' ~ops/.ssh; "+
		"grep --recursive --files-with-matches --fixed-strings '"+hash+"' /etc/imgforge || true"),
		"O'Neill $(id)", hash, "(site)", "ops 700", "!/etc/imgforge")
	p.w1.Must("runuser --user ops -- bash -c 'echo notes >~ops/notes'")

	second := with("groups: [sudo]")
	second.imgforge(0, apply+asOps)
	contains(t, p.w1.Must("getent shadow ops; id ops"), "ops:*:", "!(site)")

	contains(t, p.imgforge(1, apply+asOps), "self-lockout")
	contains(t, p.imgforge(0, apply), "deleted the user ops", "deleted the group site")
	contains(t, p.imgforge(3, "apply --node w1"+asOps), "accepts none of")
	contains(t, p.w1.Must(database+"; cat /home/ops/notes; stat --dereference --format='%U %a' /home/ops"),
		"!ops:", "!site:", "notes\nroot 700")

	second.imgforge(0, apply)
	contains(t, p.w1.Must("stat --format=%U ~ops ~ops/notes"), "ops\nops")
	p.imgforge(0, apply)
}

func TestLongLabelsAndAccountsReachAClusterOfTheFirstRelease(t *testing.T) {
	c := &cluster{project: projectOfFirstRelease(t, "m1", "w1"), nodes: machines{}}
	c.write(siteBu, firstSite)
	must(t, runFirstRelease(c.dir, "render"))
	for _, name := range []string{"m1", "w1"} {
		c.provide(name, c.site.image(t, roleOf(name), true))
	}
	c.powerOn("m1", "w1")
	c.awaitReady("m1", "w1")
	c.awaitServing("m1")

	// A lone master has nobody to hand over to, and a worker has no duties.
	steps, targets := c.applyClient()
	for _, target := range targets {
		must(t, steps.StepAside(t.Context(), target))
		c.nodes[target.Name].Must("systemctl is-active kubelet")
		must(t, steps.StepBack(t.Context(), target))
	}
	must(t, c.askAPI(vip, "/version", "", new(any)))

	c.imgforge(0, "apply --all --yes")
	for name, part := range map[string]func(*testing.T, pair){"labels": labelsAndTaints, "accounts": accounts} {
		t.Run(name, func(t *testing.T) { part(t, pair{c.copy(t), c, c.nodes["m1"].For(t), c.nodes["w1"].For(t)}) })
	}
}
