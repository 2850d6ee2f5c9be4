package rpm

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"strings"
)

// Checksum is a digest with the name of its algorithm, such as "sha256".
type Checksum struct{ Type, Hex string }

var hashes = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New,
	"sha384": sha512.New384, "sha512": sha512.New,
	"sha3-256": func() hash.Hash { return sha3.New256() },
	"sha3-512": func() hash.Hash { return sha3.New512() },
}

// hashNames maps OpenPGP's numbers for hashes, which headers use, to their names. A missing tag reads as 0, and means MD5.
var hashNames = map[uint64]string{
	0: "md5", 1: "md5", 2: "sha1", 8: "sha256", 9: "sha384", 10: "sha512", 11: "sha224", 12: "sha3-256", 14: "sha3-512",
}

// Valid reports whether the algorithm is known and Hex has the form of its digests.
func (c Checksum) Valid() bool {
	sum, err := hex.DecodeString(c.Hex)
	return err == nil && hashes[c.Type] != nil && len(sum) == c.newHash().Size()
}

// Matches reports whether c is the digest of data.
func (c Checksum) Matches(data []byte) bool {
	if !c.Valid() {
		return false
	}
	h := c.newHash()
	h.Write(data)
	return c.matchesHash(h)
}

func (c Checksum) newHash() hash.Hash { return hashes[c.Type]() }

func (c Checksum) matchesHash(h hash.Hash) bool {
	return strings.EqualFold(c.Hex, hex.EncodeToString(h.Sum(nil)))
}
