package cluster

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/imgforge/imgforge/internal/diag"
)

// Keys says where the user's SSH keys are.
type Keys struct {
	Files       []string // if there are any, no other key is offered
	AgentSocket string
	Home        string // the folder that holds .ssh
	// Passphrase asks for the passphrase of an encrypted key. If it is nil, such a key cannot be used.
	Passphrase func(file string) ([]byte, error)
}

// Open returns the keys. Call done once nothing more is to be signed.
func (k Keys) Open() (signers []ssh.Signer, done func(), err error) {
	done = func() {}
	for _, file := range k.Files {
		signer, err := k.read(file)
		if err != nil {
			return nil, done, diag.Errorf(diag.Pos{File: file}, "ssh-key", "cannot use this SSH key: %v", err).
				WithHint("name a private key, or add it to ssh-agent and leave --ssh-key out").Err()
		}
		signers = append(signers, signer)
	}
	if signers != nil {
		return signers, done, nil
	}
	// As with ssh, an agent that has gone away is no error.
	if socket, err := net.Dial("unix", k.AgentSocket); err == nil {
		done = func() { socket.Close() }
		signers, _ = agent.NewClient(socket).Signers()
	}
	if signers != nil {
		k.Passphrase = nil // the agent most likely holds any encrypted key already
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if signer, err := k.read(filepath.Join(k.Home, ".ssh", name)); err == nil {
			signers = append(signers, signer)
		}
	}
	if signers == nil {
		err = diag.Errorf(diag.Pos{}, "ssh-key", "there is no SSH key to log in with").
			WithHint("add one to ssh-agent, or name its file with --ssh-key").Err()
	}
	return signers, done, err
}

func (k Keys) read(file string) (ssh.Signer, error) {
	data, err := os.ReadFile(file)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err
	}
	signer, err := ssh.ParsePrivateKey(data)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); !locked || k.Passphrase == nil {
		return signer, err
	}
	passphrase, err := k.Passphrase(file)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKeyWithPassphrase(data, passphrase)
}
