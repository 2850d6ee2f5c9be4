package apply

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render/nodestate"
)

func accountItems(t *testing.T, passwd string) []nodestate.Item {
	t.Helper()
	config, err := ignition.Reread([]byte(`{"ignition": {"version": "3.6.0"}, "passwd": {` + passwd + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(maps.Values(nodestate.Of(config)))
}

func TestAccounts(t *testing.T) {
	const ann, ops = `"users": [{"name": "ann"}]`, `"users": [{"name": "ops"}]`
	for _, c := range []struct{ name, before, after, calls, removed, refusal string }{
		{name: "a group comes before its user", after: `"groups": [{"name": "web", "gid": 700}],
			"users": [{"name": "bob", "groups": ["web"], "gecos": "$(id)", "passwordHash": "$1$x", "uid": 1200}]`,
			calls: "put_group web '!' '--gid=700'\nput_user bob '$1$x' '$(id)' '' '' web --create-home '--uid=1200'\n"},
		{name: "a dropped user", before: ann, removed: "ann"},
		{name: "a user who should not exist", after: `"users": [{"name": "ann", "shouldExist": false}]`, removed: "ann"},
		{name: "a dropped group", before: `"groups": [{"name": "site"}]`, removed: "site"},
		{name: "core only loses its settings", before: `"users": [{"name": "core", "passwordHash": "$1$x"}]`,
			calls: "put_user core '*' 'CoreOS Admin' '' '' adm,sudo,systemd-journal,wheel --create-home\n"},
		{name: "a user who was deleted by hand", before: `"users": [{"name": "bob"}]`, after: `"users": [{"name": "bob"}]`,
			calls: "put_user bob '*' '' '' '' '' --create-home\n"},
		{name: "no change", before: ann, after: ann},
		{name: "the login", before: ops, refusal: "as whom apply logs in"},
		{name: "another UID", before: ann, after: `"users": [{"name": "ann", "uid": 7}]`, refusal: "has the ID 1001"},
		{name: "another GID", after: `"groups": [{"name": "site", "gid": 7}]`, refusal: "has the ID 800"},
		{name: "another home", before: ann, after: `"users": [{"name": "ann", "homeDir": "/srv"}]`, refusal: "does not move it"},
	} {
		node := having(accountItems(t, c.before)...)
		node.facts["user"] = []string{"root::0:0::/root:/bin/bash", "core::1000:1000::/var/home/core:/bin/bash",
			"ann::1001:1001::/home/ann:/bin/bash", "ops::1002:1002::/var/home/ops:/bin/bash"}
		node.facts["group"] = []string{"site::800:"}
		p := planOf(node, accountItems(t, c.after)...)
		if c.refusal != "" || len(p.Refusals) > 0 {
			if len(p.Refusals) != 1 || c.refusal == "" || !strings.Contains(p.Refusals.Error(), c.refusal) {
				t.Errorf("%s: the refusals are %v", c.name, p.Refusals)
			}
			continue
		}
		tr := &transaction{Plan: p, lists: map[string][]string{}}
		for _, change := range p.Changes {
			tr.addAccount(change)
		}
		removed := strings.Join(slices.Concat(tr.lists["removed_users"], tr.lists["removed_groups"]), " ")
		if calls := strings.ReplaceAll(tr.accounts, " || return", ""); calls != c.calls || removed != c.removed {
			t.Errorf("%s: it removes %q, and calls:\n%s", c.name, removed, calls)
		}
	}
}
