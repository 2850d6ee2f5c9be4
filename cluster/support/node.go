package support

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"path"
	"slices"
	"strconv"

	"github.com/imgforge/imgforge/cluster"
)

//go:embed node.sh
var script string

// maxNodeFile is the size to which each of a node's files is cut. The newest lines stay.
const maxNodeFile = 1 << 20

// source is a file of the archive, and the call of a function in node.sh that prints it.
type source struct {
	file string
	call []string
}

var (
	hostSources = []source{
		{"system.txt", []string{"system"}},
		{"units.txt", []string{"units"}},
		{"last-apply.log", []string{"last_apply"}},
		{"journal/boot.log", []string{"journal", "--boot"}},
		{"journal/previous-boot.log", []string{"journal", "--boot=-1", "--lines=500"}},
		{"journal/kernel.log", []string{"journal", "--dmesg"}},
		{"journal/imgforge.log", []string{"journal", "--unit=imgforge-*"}},
	}
	kubernetesSources = []source{
		{"containers.txt", []string{"containers"}},
		{"journal/kubelet.log", []string{"journal", "--unit=kubelet"}},
		{"journal/runtime.log", []string{"journal", "--unit=crio", "--unit=containerd"}},
		podLog("kube-proxy"), podLog("kube-flannel"), podLog("coredns"),
	}
	masterSources = []source{
		{"journal/keepalived.log", []string{"journal", "--unit=keepalived"}},
		podLog("etcd"), podLog("kube-apiserver"), podLog("kube-controller-manager"), podLog("kube-scheduler"),
	}
)

func podLog(name string) source { return source{"pods/" + name + ".log", []string{"pod_log", name}} }

func sourcesOf(t *cluster.Target) []source {
	switch {
	case t.Master:
		return slices.Concat(hostSources, kubernetesSources, masterSources)
	case t.Kubernetes:
		return slices.Concat(hostSources, kubernetesSources)
	}
	return hostSources
}

// addNode adds a node's files, and reports whether there were any.
func (a *archive) addNode(ctx context.Context, login cluster.Login, t *cluster.Target) (added bool) {
	conn, err := login.Dial(ctx, t)
	if err != nil {
		a.notef("%s is left out: %s", t.Name, cluster.Reason(err))
		return false
	}
	defer conn.Close()
	for _, s := range sourcesOf(t) {
		name := path.Join("nodes", t.Name, s.file)
		text, err := conn.Request(ctx, script, nil, "show", append([]string{strconv.Itoa(maxNodeFile)}, s.call...)...)
		if err != nil && !errors.As(err, new(cluster.RequestError)) {
			a.notef("%s and the rest of %s are left out: %s", name, t.Name, cluster.Reason(err))
			break
		} else if err != nil {
			a.notef("%s is left out: %s", name, cluster.Reason(err))
			continue
		}
		// The cut may have taken the name by which a secret in the first line would be recognised.
		if len(text) >= maxNodeFile {
			_, rest, _ := bytes.Cut(text[len(text)-maxNodeFile:], []byte("\n"))
			text = append([]byte("(earlier lines are left out)\n"), rest...)
		}
		if len(text) > 0 {
			added = true
			a.add(name, string(text))
		}
	}
	return added
}
