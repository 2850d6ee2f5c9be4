package boottest

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/ignition/v2/config/v3_6/types"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
)

// readConfigs learns what the checks need of the nodes' configs and secrets.
func (c *Cluster) readConfigs(w *render.Workspace) error {
	for _, m := range c.machines {
		nodes, err := w.Select("", m.name)
		if err != nil {
			return err
		}
		result, err := w.Render(c.ctx, nodes, render.Inputs{ExtensionURL: "http://" + bootHost})
		if err != nil {
			return err
		}
		if m.rebooters, m.hostKey, err = readIgnition(result.Nodes[0].Config.AppendIgnition(nil)); err != nil {
			return fmt.Errorf("reading the config of %s: %w", m.name, err)
		}
	}
	if !c.machines[0].node.Role.Master {
		return nil
	}
	return c.connectAPI(w)
}

// rebootWords are how units and scripts ask for a reboot or a power-off.
var rebootWords = regexp.MustCompile(`(?m)^[^#\n]*\b(reboot|kexec|poweroff|halt|shutdown +(-|now))`)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key.pub"

// readIgnition returns the units that could end a boot, by themselves or through a script, and the SSH host key.
func readIgnition(data []byte) (rebooters []string, hostKey string, err error) {
	var config types.Config
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, "", err
	}
	var scripts []string
	for _, f := range config.Storage.Files {
		switch inline, embedded := ignition.Data(f.Contents); {
		case !embedded:
		case f.Path == hostKeyPath:
			hostKey = strings.TrimSpace(string(inline))
		case rebootWords.Match(inline):
			scripts = append(scripts, f.Path)
		}
	}
	for _, unit := range config.Systemd.Units {
		text := *cmp.Or(unit.Contents, new(""))
		for _, dropIn := range unit.Dropins {
			text += "\n" + *cmp.Or(dropIn.Contents, new(""))
		}
		suspect := rebootWords.MatchString(text)
		for _, script := range scripts {
			suspect = suspect || strings.Contains(text, script)
		}
		if suspect {
			rebooters = append(rebooters, unit.Name)
		}
	}
	return rebooters, hostKey, nil
}

// observer may ask as soon as an API server listens. The administrator must wait
// for a role binding, and so would see a node Ready long after it is.
var observer = render.User{Name: "imgforge-test", Groups: []string{"system:masters"}, Lifetime: 24 * time.Hour}

// connectAPI makes the clients of the endpoint, and one for each master.
func (c *Cluster) connectAPI(w *render.Workspace) error {
	read := func(kubeconfig string, _ time.Time, err error) (*tls.Config, error) {
		if err != nil {
			return nil, err
		}
		return kube.ClientTLS(kubeconfig)
	}
	asAdmin, err := read(w.Kubeconfig(c.ctx, nil))
	if err != nil {
		return err
	}
	asObserver, err := read(w.UserKubeconfig(c.ctx, nil, observer))
	if err != nil {
		return err
	}
	c.api, c.observer = c.connect(asAdmin, c.endpoint...), c.connect(asObserver, c.endpoint...)
	for _, n := range c.project.Masters {
		c.apiServers[n.Name] = c.connect(asObserver, net.JoinHostPort(n.Name, strconv.Itoa(c.project.Kubernetes.Port)))
	}
	return nil
}

// connect returns a client of the first target that answers.
func (c *Cluster) connect(config *tls.Config, targets ...string) *apiClient {
	client := newAPIClient(config, func(ctx context.Context) (conn net.Conn, err error) {
		for _, target := range targets {
			conn, err = c.network.Dial(ctx, "tcp", target)
			if err == nil {
				break
			}
		}
		return conn, err
	})
	c.onClose(client.Close)
	return client
}
