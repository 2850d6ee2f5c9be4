package rpm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Key is an OpenPGP public key with its subkeys.
type Key struct {
	entity  *openpgp.Entity
	packets []byte
}

// Keyring holds the keys whose signatures are trusted.
type Keyring []Key

// Fingerprint returns the primary key's fingerprint in upper-case hex.
func (k Key) Fingerprint() string { return fmt.Sprintf("%X", k.entity.PrimaryKey.Fingerprint) }

// UserID returns the name that the key gives itself: the first, if it has several.
func (k Key) UserID() string {
	first := ""
	for name := range k.entity.Identities {
		if first == "" || name < first {
			first = name
		}
	}
	return first
}

// Armored returns the key in ASCII armor. The same packets always give the same text.
func (k Key) Armored() []byte {
	var text bytes.Buffer
	w, _ := armor.Encode(&text, openpgp.PublicKeyType, nil) // writing to a Buffer cannot fail
	w.Write(k.packets)
	w.Close()
	return append(text.Bytes(), '\n')
}

// ParseKeys reads public keys, binary or in any number of armored blocks. Keys
// of unsupported kinds are left out, as long as one key remains.
func ParseKeys(data []byte) (Keyring, error) {
	packets, err := dearmor(data)
	if err != nil {
		return nil, fmt.Errorf("not an OpenPGP public key: %w", err)
	}
	each, err := splitKeys(packets)
	if err != nil {
		return nil, fmt.Errorf("not an OpenPGP public key: %w", err)
	}
	var keys Keyring
	var unusable error
	for _, packets := range each {
		if entity, err := openpgp.ReadEntity(packet.NewReader(bytes.NewReader(packets))); err == nil {
			keys = append(keys, Key{entity, packets})
		} else {
			unusable = err
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("no usable OpenPGP public key: %w", cmp.Or(unusable, errors.New("there is none")))
	}
	return keys, nil
}

// dearmor returns the packets of all armored blocks, or data if it is binary.
func dearmor(data []byte) ([]byte, error) {
	const begin, byteOrderMark = "-----BEGIN PGP ", "\ufeff"
	text := strings.TrimPrefix(string(data), byteOrderMark)
	if text != "" && text[0]&0x80 != 0 && !strings.Contains(text, "\n"+begin) {
		return data, nil
	}
	blocks := strings.Split(text, begin)[1:]
	if len(blocks) == 0 {
		return nil, fmt.Errorf("it has no line that starts with %q", begin)
	}
	var packets bytes.Buffer
	for _, text := range blocks {
		block, err := armor.Decode(strings.NewReader(begin + text))
		if err == nil {
			_, err = packets.ReadFrom(block.Body)
		}
		if err != nil {
			return nil, fmt.Errorf("its armor is damaged: %w", err)
		}
	}
	return packets.Bytes(), nil
}

// Numbers of OpenPGP's packets.
const (
	packetSignature = 2
	packetSecretKey = 5
	packetPublicKey = 6
)

// splitKeys splits a stream of packets before each primary public key.
func splitKeys(packets []byte) ([][]byte, error) {
	var keys [][]byte
	for r := packet.NewOpaqueReader(bytes.NewReader(packets)); ; {
		p, err := r.Next()
		switch {
		case err == io.EOF:
			return keys, nil
		case err != nil:
			return nil, err
		case p.Tag == packetSecretKey:
			return nil, errors.New("it is a private key; give the output of `gpg --export --armor`")
		case p.Tag == packetPublicKey:
			keys = append(keys, nil)
		case len(keys) == 0:
			continue
		}
		key := bytes.NewBuffer(keys[len(keys)-1])
		if err := p.Serialize(key); err != nil {
			return nil, err
		}
		keys[len(keys)-1] = key.Bytes()
	}
}
