package secrets

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/keyscan"
)

// Known returns what identifies the secrets of the project in dir, so that copies of them can be found. If opened is that
// project's store, the result covers all secrets. If it is a throwaway, the result covers those that can be read without
// decrypting. Files that cannot be read are left out: the commands that need them report them.
func Known(dir string, opened *Store) *keyscan.Cluster {
	s := opened
	if s.dir != dir {
		s = &Store{dir: dir}
	}
	known := &keyscan.Cluster{
		Authorities: map[*x509.Certificate]string{},
		Passwords:   s.knownPasswords(),
		Keys:        sync.OnceValue(s.knownKeys),
	}
	for _, authority := range Authorities {
		data, _, _ := s.read(authority.PublicFile())
		for _, certificate := range certificatesIn(data) {
			known.Authorities[certificate] = "the authority " + string(authority)
		}
	}
	return known
}

// KnownWith is Known for all the secrets of a store, which it opens with the keyring and does not change.
func KnownWith(dir string, keyring *Keyring) (*keyscan.Cluster, error) {
	s, _, err := load(dir, Options{Keyring: keyring})
	if err != nil {
		return nil, err
	}
	if _, _, err := s.read(clusterDir + "/" + encryptionFile); err != nil { // as after a merge
		return nil, err
	}
	return Known(dir, s), nil
}

// rotatedKeys returns the private keys in rotationFile.
func (s *Store) rotatedKeys() (keys []string) {
	rotations, _ := s.readRotations()
	if r := rotations.Current; r != nil {
		keys = []string{r.Old.Private, r.New.Private}
	}
	for _, former := range rotations.History[Encryption].Former {
		keys = append(keys, former.Private)
	}
	return keys
}

func (s *Store) knownPasswords() map[string]string {
	passwords := map[string]string{}
	data, _, _ := s.read(clusterDir + "/" + encryptionFile)
	for _, text := range append(s.rotatedKeys(), strings.TrimSpace(string(data))) {
		if key, _ := base64.StdEncoding.DecodeString(text); len(key) == encryptionBytes {
			const what = "the key that encrypts the cluster's Secrets"
			passwords[text], passwords[string(key)] = what, what
		}
	}
	files, _ := s.filesIn(s.path(tokensDir))
	for _, file := range files {
		role, _, _ := strings.Cut(file, ".")
		var stored Token
		data, _, _ := s.read(tokenFile(role))
		_ = json.Unmarshal(data, &stored) // a damaged one is left out below
		// A cluster accepts a replaced token until it expires.
		for token := &stored; token != nil && bearerPattern.MatchString(token.Bearer()); token = token.Previous {
			passwords[token.Secret] = "the bootstrap token of the role " + role
		}
	}
	return passwords
}

func (s *Store) knownKeys() map[string]string {
	keys := map[string]string{}
	names, _ := s.stored()
	for _, name := range slices.AppendSeq(names, maps.Keys(s.pending)) {
		if path.Dir(name) == tokensDir {
			continue
		}
		data, _, _ := s.read(name)
		if name == rotationFile {
			data = []byte(strings.Join(s.rotatedKeys(), "\n"))
		}
		for _, key := range keyscan.Keys(data) {
			keys[key] = "a key from " + s.path(name)
		}
	}
	listed, _, _ := s.readFile(recipientsFile)
	for line := range strings.Lines(string(listed)) {
		words := strings.Fields(line)
		// An SSH key is its first two words, and an age key its first.
		for count := 1; count <= min(len(words), 2); count++ {
			keys[strings.Join(words[:count], " ")] = "a key that decrypts " + storeDir + "/"
		}
	}
	return keys
}
