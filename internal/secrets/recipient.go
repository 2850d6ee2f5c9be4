package secrets

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/diag"
)

// Recipient is a public key whose holder can open an encrypted store.
type Recipient struct {
	Key     string `json:"key"`
	Comment string `json:"comment"` // who that is
	age     age.Recipient
}

// String returns the key and its comment, as ParseRecipient reads them.
func (r Recipient) String() string { return strings.TrimSpace(r.Key + " " + r.Comment) }

// ParseRecipient reads an age or SSH public key, which a comment may follow.
// Its errors never quote the text, in case that is a private key.
func ParseRecipient(text string) (Recipient, error) {
	words := strings.Fields(text)
	switch {
	case len(words) == 0:
		return Recipient{}, errors.New("it is empty")
	case strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "AGE-SECRET-KEY-"):
		return Recipient{}, errors.New("it is a private key; give its public one (the .pub file, or what `age-keygen -y` prints)")
	case strings.Contains(strings.TrimSpace(text), "\n"):
		return Recipient{}, errors.New("it has several lines; give each key by itself, or name a file of them")
	case !strings.HasPrefix(words[0], "age1"):
		return parseSSHRecipient(text)
	}
	parsed, err := age.ParseRecipients(strings.NewReader(words[0]))
	if err != nil {
		return Recipient{}, errors.New("it is mistyped, or needs an age plugin, which imgforge does not run")
	}
	return Recipient{words[0], diag.Printable(strings.TrimLeft(strings.Join(words[1:], " "), "# ")), parsed[0]}, nil
}

func parseSSHRecipient(text string) (Recipient, error) {
	public, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return Recipient{}, errors.New("it is neither an age nor an SSH public key")
	}
	r := Recipient{Key: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), Comment: diag.Printable(comment)}
	r.age, err = agessh.ParseRecipient(r.Key)
	if err == nil {
		return r, nil
	}
	kind := public.Type()
	if key, ok := public.(ssh.CryptoPublicKey); ok {
		if small, ok := key.CryptoPublicKey().(*rsa.PublicKey); ok {
			kind = fmt.Sprintf("%s of %d bits", kind, small.N.BitLen())
		}
	}
	return Recipient{}, fmt.Errorf("age encrypts to ssh-ed25519 keys, and ssh-rsa keys of 2048 bits or more, not to %s", kind)
}

// ParseRecipients reads a file with a recipient to a line. A comment line names
// the key below it, unless that has a comment of its own.
func ParseRecipients(file, text string) (recipients []Recipient, err error) {
	above := ""
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			above = strings.TrimLeft(line, "# ")
			continue
		}
		r, err := ParseRecipient(line)
		if err != nil {
			return nil, diag.Errorf(diag.Pos{File: file, Line: i + 1}, "bad-recipient", "this is no recipient: %v", err).Err()
		}
		r.Comment = cmp.Or(r.Comment, diag.Printable(above))
		recipients, above = append(recipients, r), ""
	}
	if recipients == nil {
		return nil, diag.Errorf(diag.Pos{File: file}, "bad-recipient", "the file holds no public key").Err()
	}
	return recipients, nil
}

// listRecipients writes a file that `age -R` reads too.
func listRecipients(recipients []Recipient) []byte {
	text := "# Who can open this store. Only `imgforge secrets encrypt` changes that: edits here do not.\n"
	for _, r := range recipients {
		text += "\n"
		if r.Comment != "" {
			text += "# " + r.Comment + "\n"
		}
		text += r.Key + "\n"
	}
	return []byte(text)
}
