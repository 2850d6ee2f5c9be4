package boottest

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

// Access says how the host reaches a cluster. The addresses are on loopback.
type Access struct {
	Kubeconfig string            `json:"kubeconfig,omitempty"`
	SSHConfig  string            `json:"sshConfig"`
	API        string            `json:"api,omitempty"`
	SSH        map[string]string `json:"ssh"` // by node
}

const anyLoopbackPort = "127.0.0.1:0"

// The files of Expose.
const (
	kubeconfigName = "kubeconfig"
	sshConfigName  = "ssh_config"
	knownHostsName = "known_hosts"
)

// Expose opens ports for the API and for SSH, and writes the files that use
// them in the folder of logs. Close removes those, as they hold keys.
func (c *Cluster) Expose() (*Access, error) {
	c.startWorkers() // even if the masters have failed
	access := &Access{SSH: map[string]string{}}
	if c.api != nil {
		if err := c.exposeAPI(access); err != nil {
			return nil, err
		}
	}
	return access, c.exposeSSH(access)
}

// keep writes a file that lasts as long as the cluster, and returns its absolute path.
func (c *Cluster) keep(name, contents string) (string, error) {
	path, err := filepath.Abs(filepath.Join(c.options.LogDir, name))
	if err != nil {
		return "", err
	}
	if err := gitignore.Files(c.ctx, c.options.LogDir, name); err != nil {
		return "", err
	}
	c.onClose(func() { _ = removeIfPresent(path) })
	return path, atomicfile.Write(path, []byte(contents), 0o600)
}

func (c *Cluster) exposeAPI(access *Access) error {
	listener, err := c.network.Expose(anyLoopbackPort, c.endpoint...)
	if err != nil {
		return err
	}
	access.API = listener.Addr().String()
	server, _ := profiles.ParseEndpoint(access.API, 0)
	return c.withProject(func(w *render.Workspace) error {
		kubeconfig, _, err := w.Kubeconfig(c.ctx, &server)
		if err == nil {
			access.Kubeconfig, err = c.keep(kubeconfigName, kubeconfig)
		}
		return err
	})
}

const sshHost = `Host %[1]s
  HostName %[2]s
  Port %[3]s
  User core
  HostKeyAlias %[1]s
  UserKnownHostsFile %[4]s
  StrictHostKeyChecking yes
`

func (c *Cluster) exposeSSH(access *Access) error {
	knownHosts, err := c.keep(knownHostsName, c.knownHosts())
	if err != nil {
		return err
	}
	var config strings.Builder
	for _, m := range c.machines {
		listener, err := c.network.Expose(anyLoopbackPort, net.JoinHostPort(m.name, "22"))
		if err != nil {
			return err
		}
		access.SSH[m.name] = listener.Addr().String()
		host, port, _ := net.SplitHostPort(access.SSH[m.name])
		fmt.Fprintf(&config, sshHost, m.name, host, port, sshPath(knownHosts))
		if len(m.node.SSHKeys) == 0 {
			identity, err := c.addThrowawayKey(m)
			if err != nil {
				return err
			}
			fmt.Fprintf(&config, "  IdentityFile %s\n", sshPath(identity))
		}
	}
	access.SSHConfig, err = c.keep(sshConfigName, config.String())
	return err
}

func sshPath(path string) string { return strconv.Quote(strings.ReplaceAll(path, "%", "%%")) }

// ask runs a script on a machine that may have failed, which is to cost only a notice.
func (c *Cluster) ask(m *machine, purpose, script string) string {
	limit := c.patience()
	if f := c.failure; f != nil && f.Node == m.name &&
		slices.Index(stageOrder, f.Stage) <= slices.Index(stageOrder, StageSwitchRoot) {
		limit = 0 // it will never get as far as the agent
	}
	ctx, cancel := context.WithTimeoutCause(c.ctx, limit, errors.New("it has not booted"))
	defer cancel()
	output, err := c.Exec(ctx, m.name, script)
	if err != nil {
		c.notef("notice: cannot %s: %v %s", purpose, err, shown(output))
		return ""
	}
	return output
}

// knownHosts has the rendered keys. A pool's machine makes its own, and the probe fetches it.
func (c *Cluster) knownHosts() string {
	var file strings.Builder
	for _, m := range c.machines {
		text := m.hostKey
		if text == "" {
			text = c.ask(m, "read an SSH host key", "until cat "+hostKeyPath+" 2>/dev/null; do sleep 1; done")
		}
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil {
			file.WriteString(m.name + " " + string(ssh.MarshalAuthorizedKey(key)))
		}
	}
	return file.String()
}

// authorize runs as core, who must own the files.
const authorize = `umask 077 && cd && mkdir -p .ssh && printf '\n%s' "$0" >>.ssh/authorized_keys`

// addThrowawayKey lets a new key log in as core, and returns the file of its private half.
func (c *Cluster) addThrowawayKey(m *machine) (string, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(private, "imgforge run, "+time.Now().Format(time.DateOnly))
	if err != nil {
		return "", err
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		return "", err
	}
	c.ask(m, "add an SSH key",
		command("runuser", "--user", "core", "--", "bash", "-c", authorize, string(ssh.MarshalAuthorizedKey(key)))+
			" && { ! type -P restorecon >/dev/null || restorecon -R ~core/.ssh; }")
	return c.keep(m.name+".ssh_key", string(pem.EncodeToMemory(block)))
}
