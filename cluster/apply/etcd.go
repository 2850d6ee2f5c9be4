package apply

import (
	"strings"

	"golang.org/x/mod/semver"

	"github.com/imgforge/imgforge/render/nodestate"
)

// risenEtcd returns etcd's series in the state to, such as 3.6, if it is later than in the state from. Else it returns "".
func risenEtcd(from, to nodestate.State) string {
	series := func(s nodestate.State) string {
		images := controlPlaneImages(func(file string) string { return s[file].Text })
		return semver.MajorMinor("v" + ImageVersion(images["etcd"]))
	}
	if series(from) == "" || semver.Compare(series(to), series(from)) <= 0 {
		return ""
	}
	return strings.TrimPrefix(series(to), "v")
}
