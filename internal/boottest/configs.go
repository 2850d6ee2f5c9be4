package boottest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/lazy"
	"github.com/imgforge/imgforge/internal/workspace"
)

// readConfigs learns what the checks need of the nodes' configs and secrets.
func (c *Cluster) readConfigs(w *workspace.Workspace) error {
	w.ExtensionURL = "http://" + bootHost
	for _, m := range c.machines {
		nodes, err := w.Select("", m.name)
		if err != nil {
			return err
		}
		result, err := w.Render(c.ctx, nodes)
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
	kubeconfig, _, err := w.Kubeconfig(c.ctx, nil)
	if err != nil {
		return err
	}
	return c.connectAPI(kubeconfig)
}

// rebootWords are how units and scripts ask for a reboot or a power-off.
var rebootWords = lazy.MustCompile(`(?m)^[^#\n]*\b(reboot|kexec|poweroff|halt|shutdown +(-|now))`)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key.pub"

// readIgnition returns the units that could end a boot, by themselves or through a script, and the SSH host key.
func readIgnition(data []byte) (rebooters []string, hostKey string, err error) {
	var config types.Config
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, "", err
	}
	var scripts []string
	for _, f := range config.Storage.Files {
		switch inline, embedded := butane.Data(f.Contents); {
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

// connectAPI makes a client for the endpoint, and one for each master.
func (c *Cluster) connectAPI(kubeconfig string) error {
	var file struct {
		Clusters []struct{ Cluster map[string]string }
		Users    []struct{ User map[string]string }
	}
	if err := yaml.Unmarshal([]byte(kubeconfig), &file); err != nil {
		return err
	}
	decode := func(text string) []byte {
		data, _ := base64.StdEncoding.DecodeString(text) // what is damaged will not parse as PEM
		return data
	}
	user := file.Users[0].User
	config, err := apiTLS(decode(file.Clusters[0].Cluster["certificate-authority-data"]), decode(user["client-certificate-data"]), decode(user["client-key-data"]))
	if err != nil {
		return err
	}
	connect := func(targets ...string) *apiClient {
		client := newAPIClient(config, func(ctx context.Context) (conn net.Conn, err error) {
			for _, target := range targets {
				if conn, err = c.network.Dial(ctx, "tcp", target); err == nil {
					break
				}
			}
			return conn, err
		})
		c.onClose(client.http.CloseIdleConnections)
		return client
	}
	c.api = connect(c.endpoint...)
	for _, n := range c.project.Masters {
		c.apiServers[n.Name] = connect(net.JoinHostPort(n.Name, strconv.Itoa(c.project.Kubernetes.Port)))
	}
	return nil
}
