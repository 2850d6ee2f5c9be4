package secrets

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/diag"
)

const (
	nameHeader  = "Name"
	hostKeyName = "ssh-host"
)

// Node is the secrets that belong to one machine.
type Node struct {
	Credentials map[string]Credential // by the names of their requests
	HostKey     HostKey
}

// HostKey is an SSH host key, as the files of sshd hold it.
type HostKey struct{ Private, Public string }

// Node returns a machine's secrets, making and reissuing what it must.
func (s *Store) Node(name string, requests []Request) (Node, error) {
	h, err := s.holder(nodesDir, name)
	if err != nil {
		return Node{}, err
	}
	var n Node
	if n.HostKey, err = h.hostKey(); err != nil {
		return Node{}, err
	}
	n.Credentials, err = h.credentials(requests)
	return n, err
}

// KnownHostKey returns a machine's public host key, or "" if it has none yet.
func (s *Store) KnownHostKey(name string) (string, error) {
	h, err := s.holder(nodesDir, name)
	if err != nil || len(h.blocks) == 0 {
		return "", err
	}
	key, err := h.hostKey()
	return key.Public, err
}

// User returns the client certificate of a person, reissuing it if it must.
func (s *Store) User(r Request) (Credential, error) {
	h, err := s.holder(usersDir, r.Name)
	if err != nil {
		return Credential{}, err
	}
	credentials, err := h.credentials([]Request{r})
	return credentials[r.Name], err
}

// holder is the file of one node or user.
type holder struct {
	store       *Store
	name, file  string
	blocks      []*pem.Block
	renewBefore time.Time // a certificate that expires before it is reissued
}

func (s *Store) holder(dir, name string) (*holder, error) {
	h := &holder{store: s, name: name, file: dir + "/" + name + ".pem"}
	data, found, err := s.read(h.file)
	// pem.Decode passes over a block that it cannot read.
	if h.blocks = blocksIn(data); found && (len(h.blocks) == 0 || len(h.blocks) != bytes.Count(data, []byte("-----BEGIN"))) {
		return nil, h.damaged(errors.New("it is damaged"))
	}
	return h, err
}

func (h *holder) damaged(err error) error {
	return diag.Errorf(h.store.at(h.file), "damaged-secret", "the secrets of %s cannot be used: %v", h.name, err).
		WithHint("restore the file from your backup, or delete it to have new keys made, the SSH host key among them").Err()
}

func (h *holder) named(name string) (blocks []*pem.Block) {
	for _, block := range h.blocks {
		if block.Headers[nameHeader] == name {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

// put replaces the blocks called name.
func (h *holder) put(name string, blocks ...*pem.Block) {
	h.blocks = slices.DeleteFunc(h.blocks, func(b *pem.Block) bool { return b.Headers[nameHeader] == name })
	for _, block := range blocks {
		block.Headers = map[string]string{nameHeader: name}
		h.blocks = append(h.blocks, block)
	}
	var data []byte
	for _, block := range h.blocks {
		data = append(data, pem.EncodeToMemory(block)...)
	}
	h.store.pending[h.file] = data
}

func (h *holder) credentials(requests []Request) (map[string]Credential, error) {
	s, credentials := h.store, make(map[string]Credential, len(requests))
	for _, r := range requests {
		switch blocks := h.named(r.Name); len(blocks) {
		case 0:
		case 2:
			have, err := parseCredential(blocks[0], blocks[1])
			if err != nil {
				return nil, h.damaged(err)
			}
			if have.Certificate.NotAfter.Before(h.renewBefore) {
				break
			}
			reason := s.misfit(have.Certificate, r)
			if reason == "" {
				credentials[r.Name] = have
				continue
			}
			s.noticef("reissued the %s certificate of %s: %s", r.Name, h.name, reason)
		default:
			return nil, h.damaged(errors.New("a certificate or its key is missing"))
		}
		credential, err := s.issue(r, backdate, s.CertificateLifetime)
		if err != nil {
			return nil, err
		}
		credentials[r.Name], s.Issued = credential, append(s.Issued, h.expiry(r.Name, credential.Certificate))
		h.put(r.Name, firstBlock([]byte(credential.CertificatePEM)), firstBlock([]byte(credential.KeyPEM)))
	}
	return credentials, nil
}

func (h *holder) hostKey() (HostKey, error) {
	if len(h.blocks) == 0 {
		_, key, err := ed25519.GenerateKey(nil)
		if err != nil {
			return HostKey{}, err
		}
		block, err := ssh.MarshalPrivateKey(key, "")
		if err != nil {
			return HostKey{}, err
		}
		h.put(hostKeyName, block)
	}
	blocks := h.named(hostKeyName)
	if len(blocks) != 1 {
		return HostKey{}, h.damaged(errors.New("the SSH host key is missing"))
	}
	private := encode(blocks[0])
	signer, err := ssh.ParsePrivateKey([]byte(private))
	if err != nil {
		return HostKey{}, h.damaged(errors.New("the SSH host key is damaged"))
	}
	return HostKey{private, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))}, nil
}
