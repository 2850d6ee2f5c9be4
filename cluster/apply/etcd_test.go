package apply

import (
	"testing"

	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/render/nodestate"
)

func TestOnlyALaterMinorOfEtcdOutlastsARollback(t *testing.T) {
	with := func(tag string) nodestate.State {
		return stateOf(file(diff.EtcdManifest, "spec:\n  containers:\n    - image: r:5000/etcd:"+tag+"\n"))
	}
	for _, c := range []struct{ from, to, want string }{
		{"3.5.32-0", "v3.6.14", "3.6"},
		{"v3.9.1", "v3.10.0", "3.10"},
		{"3.6.5-0", "v3.6.14", ""},
		{"latest", "v3.6.14", ""},
		{"v3.6.14", "v3.5.32", ""},
	} {
		if got := risenEtcd(with(c.from), with(c.to)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
