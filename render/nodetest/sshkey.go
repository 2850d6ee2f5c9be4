package nodetest

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
)

// SSHKey is a user's key.
type SSHKey struct {
	Private      ed25519.PrivateKey
	File, Public string
}

// NewSSHKey makes a key, and writes it to id_ed25519 in a folder.
func NewSSHKey(dir string) (SSHKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return SSHKey{}, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return SSHKey{}, err
	}
	authorized, err := ssh.NewPublicKey(public)
	if err != nil {
		return SSHKey{}, err
	}
	k := SSHKey{private, filepath.Join(dir, "id_ed25519"), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(authorized)))}
	return k, os.WriteFile(k.File, pem.EncodeToMemory(block), 0o600)
}
