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
	"github.com/imgforge/imgforge/internal/lists"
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
	r.forUser = true
	return h.credential(r)
}

// holder is the PEM file with the keys and certificates of one node or user.
type holder struct {
	store       *Store
	name, file  string
	blocks      []*pem.Block
	machine     string    // if it is set, the next save records it as machineHeader
	renewBefore time.Time // a certificate that expires before it is reissued
}

func holderFile(dir, name string) string { return dir + "/" + name + ".pem" }

func (s *Store) holder(dir, name string) (*holder, error) {
	file := holderFile(dir, name)
	if h := s.holders[file]; h != nil {
		return h, nil
	}
	data, found, err := s.read(file)
	if err != nil {
		return nil, err
	}
	h := &holder{store: s, name: name, file: file, blocks: blocksIn(data)}
	// pem.Decode passes over a block that it cannot read.
	if found && (len(h.blocks) == 0 || len(h.blocks) != bytes.Count(data, []byte("-----BEGIN"))) {
		return nil, h.damaged(errors.New("it is damaged"))
	}
	s.holders[file] = h
	return h, nil
}

func (h *holder) damaged(err error) error {
	return diag.Errorf(h.store.at(h.file), "damaged-secret", "the secrets of %s cannot be used: %v", h.name, err).
		WithHint("restore the file from your backup, or delete it to have new certificates made").Err()
}

func (h *holder) named(name string) []*pem.Block {
	return lists.Filter(h.blocks, func(block *pem.Block) bool { return block.Headers[nameHeader] == name })
}

// put replaces the blocks called name.
func (h *holder) put(name string, blocks ...*pem.Block) {
	h.blocks = slices.DeleteFunc(h.blocks, func(b *pem.Block) bool { return b.Headers[nameHeader] == name })
	for _, block := range blocks {
		if block.Headers == nil {
			block.Headers = map[string]string{}
		}
		block.Headers[nameHeader] = name
		h.blocks = append(h.blocks, block)
	}
	h.save()
}

// save queues the file for Commit.
func (h *holder) save() {
	if headers := h.hostHeaders(); headers != nil && h.machine != "" {
		headers[machineHeader] = h.machine
	}
	h.store.queue(h.file, encodeAll(h.blocks))
}

func encodeAll(blocks []*pem.Block) (data []byte) {
	for _, block := range blocks {
		data = append(data, pem.EncodeToMemory(block)...)
	}
	return data
}

func (h *holder) credentials(requests []Request) (map[string]Credential, error) {
	credentials := make(map[string]Credential, len(requests))
	for _, r := range requests {
		credential, err := h.credential(r)
		if err != nil {
			return nil, err
		}
		credentials[r.Name] = credential
	}
	return credentials, nil
}

// stored returns a zero credential if the holder has none of that name.
func (h *holder) stored(name string) (have Credential, issued time.Time, err error) {
	blocks := h.named(name)
	if len(blocks) == 0 {
		return have, issued, nil
	}
	if len(blocks) != 2 {
		return have, issued, h.damaged(errors.New("a certificate or its key is missing"))
	}
	have, err = parseCredential(blocks[0], blocks[1])
	if err != nil {
		return have, issued, h.damaged(err)
	}
	return have, issuedAt(blocks[0], have.Certificate), nil
}

func (h *holder) credential(r Request) (Credential, error) {
	s := h.store
	have, issued, err := h.stored(r.Name)
	if err != nil {
		return Credential{}, err
	}
	if have.Certificate == nil || have.Certificate.NotAfter.Before(h.renewBefore) || s.isOfFormerAuthority(have.Certificate, r) {
		return h.replace(r, issued)
	}
	reason := s.reissueReason(have.Certificate, issued, r)
	if reason == "" {
		return have, nil
	}
	s.noteReissue(r.Name, h.name, reason)
	if extended, ok := h.extend(r, have, issued); ok {
		return extended, nil
	}
	return h.replace(r, issued)
}

// replace issues a certificate in place of one that was issued at the given time, which is zero if there is none.
func (h *holder) replace(r Request, issued time.Time) (Credential, error) {
	s := h.store
	if issued.After(s.Now.Add(backdate)) {
		s.Warnings.Add(diag.Warnf(s.at(h.file), "wrong-clock",
			"a certificate was issued on %s, so the new one's lifetime counts from then", Date(issued)).
			WithHint("this machine's clock says %s; if that is right, "+
				"delete the file to have certificates of the usual length made", Date(s.Now)))
	}
	if issued.Before(s.Now) {
		issued = s.Now
	}
	valid := s.fromNow(backdate, 0).covering(s.signer(r).Certificate)
	valid.until = issued.Add(s.CertificateLifetime)
	credential, err := s.issueBy(s.signer(r), r, valid)
	if err != nil {
		return Credential{}, err
	}
	certificate := stamp(firstBlock([]byte(credential.CertificatePEM)), r, issued)
	h.put(r.Name, certificate, firstBlock([]byte(credential.KeyPEM)))
	s.Issued = append(s.Issued, h.expiry(r.Name, credential.Certificate))
	return credential, nil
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
