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
	c.startWorkers() // The user may want to log in to them even if the masters have failed.
	api, kubeconfig, err := c.exposeAPI()
	if err != nil {
		return nil, err
	}
	sshAddresses, sshConfig, err := c.exposeSSH()
	return &Access{Kubeconfig: kubeconfig, SSHConfig: sshConfig, API: api, SSH: sshAddresses}, err
}

// writeAccessFile writes a file that lasts as long as the cluster, and returns its absolute path.
func (e env) writeAccessFile(name, contents string) (string, error) {
	path, err := filepath.Abs(filepath.Join(e.options.LogDir, name))
	if err != nil {
		return "", err
	}
	if err := gitignore.Files(e.ctx, e.options.LogDir, name); err != nil {
		return "", err
	}
	e.onClose(func() { _ = removeIfPresent(path) })
	return path, atomicfile.Write(path, []byte(contents), 0o600)
}

// exposeAPI returns the API's address on loopback and the path of a kubeconfig for it, or nothing without Kubernetes.
func (c *Cluster) exposeAPI() (address, path string, err error) {
	if c.api.admin == nil {
		return "", "", nil
	}
	listener, err := c.network.Expose(anyLoopbackPort, c.network.endpoint...)
	if err != nil {
		return "", "", err
	}
	w, err := c.options.open()
	if err != nil {
		return "", "", err
	}
	defer w.Close()
	address = listener.Addr().String()
	server, _ := profiles.ParseEndpoint(address, 0)
	kubeconfig, _, err := w.Kubeconfig(c.ctx, &server)
	if err == nil {
		path, err = c.writeAccessFile(kubeconfigName, kubeconfig)
	}
	return address, path, err
}

const sshHost = `Host %[1]s
  HostName %[2]s
  Port %[3]s
  User core
  HostKeyAlias %[1]s
  UserKnownHostsFile %[4]s
  StrictHostKeyChecking yes
`

// exposeSSH returns each machine's SSH address on loopback, and the path of an ssh_config for them.
func (c *Cluster) exposeSSH() (addresses map[string]string, path string, err error) {
	knownHosts, err := c.writeAccessFile(knownHostsName, c.knownHosts())
	if err != nil {
		return nil, "", err
	}
	addresses = map[string]string{}
	var config strings.Builder
	for _, m := range c.machines {
		listener, err := c.network.Expose(anyLoopbackPort, net.JoinHostPort(m.name, "22"))
		if err != nil {
			return nil, "", err
		}
		addresses[m.name] = listener.Addr().String()
		host, port, _ := net.SplitHostPort(addresses[m.name])
		fmt.Fprintf(&config, sshHost, m.name, host, port, sshPath(knownHosts))
		if len(m.node.SSHKeys) == 0 {
			identity, err := c.addThrowawayKey(m)
			if err != nil {
				return nil, "", err
			}
			fmt.Fprintf(&config, "  IdentityFile %s\n", sshPath(identity))
		}
	}
	path, err = c.writeAccessFile(sshConfigName, config.String())
	return addresses, path, err
}

func sshPath(path string) string { return strconv.Quote(strings.ReplaceAll(path, "%", "%%")) }

// tryExec runs a script on a machine that may have failed. An error is only a notice, and gives an empty output.
func (c *Cluster) tryExec(m *machine, purpose, script string) string {
	limit := c.options.stepTimeout()
	if f := c.failure; f != nil && f.Node == m.name &&
		slices.Index(stageOrder, f.Stage) <= slices.Index(stageOrder, StageSwitchRoot) {
		limit = 0 // The machine will never get as far as starting the agent.
	}
	ctx, cancel := context.WithTimeoutCause(c.ctx, limit, errors.New("it has not booted"))
	defer cancel()
	output, err := c.Exec(ctx, m.name, script)
	if err != nil {
		c.notef("notice: cannot %s: %v %s", purpose, err, reportLine(output))
		return ""
	}
	return output
}

// knownHosts returns a known_hosts file with the rendered host keys. A pool's machine makes its own key, which the
// probe fetches.
func (c *Cluster) knownHosts() string {
	var file strings.Builder
	for _, m := range c.machines {
		text := m.hostKey
		if text == "" {
			text = c.tryExec(m, "read an SSH host key", "until cat "+hostKeyPath+" 2>/dev/null; do sleep 1; done")
		}
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil {
			file.WriteString(m.name + " " + string(ssh.MarshalAuthorizedKey(key)))
		}
	}
	return file.String()
}

// authorize is a script that adds the public key in $0. It runs as core, who must own the files.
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
	c.tryExec(m, "add an SSH key",
		command("runuser", "--user", "core", "--", "bash", "-c", authorize, string(ssh.MarshalAuthorizedKey(key)))+
			" && { ! type -P restorecon >/dev/null || restorecon -R ~core/.ssh; }")
	return c.writeAccessFile(m.name+".ssh_key", string(pem.EncodeToMemory(block)))
}
