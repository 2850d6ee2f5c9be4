// Package secrets makes and keeps a cluster's authorities, certificates, host
// keys and tokens. In the project's folder:
//
//	pki/NAME.crt               copies of the authorities' certificates, for git
//	secrets/version            the store's format
//	secrets/cluster/           the authorities and shared keys, made in one step
//	secrets/nodes/NAME.pem     a node's certificates and keys, as named PEM blocks
//	secrets/users/NAME.pem     the same for a user
//	secrets/tokens/ROLE.json   a role's bootstrap token
package secrets

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
)

const formatVersion = "1"

const (
	storeDir    = "secrets"
	versionFile = "secrets/version"
	ignoreFile  = "secrets/.gitignore"
	clusterDir  = "secrets/cluster"
	nodesDir    = "secrets/nodes"
	usersDir    = "secrets/users"
	tokensDir   = "secrets/tokens"
	publicDir   = "pki"
)

// Options say how secrets are made.
type Options struct {
	Now                                time.Time
	Algorithm                          string // ECDSA-P256, RSA-2048 and so on
	CertificateLifetime, TokenLifetime time.Duration
	Own                                map[Authority]OwnAuthority
}

// Store hands out secrets, making those that are absent. It writes nothing
// until Commit, and the caller must keep other processes out until then.
type Store struct {
	Options
	Cluster
	// Notices say what was made or reissued, and hold no secret.
	Notices  []string
	Warnings diag.List

	dir        string            // empty if the store is only in memory
	newCluster map[string][]byte // the files of clusterDir, if it is new
	pending    map[string][]byte // by path in the project
}

// Open reads the store of the project in dir.
func Open(dir string, o Options) (*Store, error) {
	s := &Store{Options: o, dir: dir, pending: map[string][]byte{}}
	version, found, err := s.read(versionFile)
	if err != nil {
		return nil, err
	}
	if text := strings.TrimSpace(string(version)); found && text != formatVersion {
		return nil, diag.Errorf(diag.Pos{File: versionFile, Line: 1}, "format-version", "this imgforge reads secret stores of version %s, not %.20q", formatVersion, text).
			WithHint("upgrade imgforge, or restore the file from your backup").Err()
	}
	if !found {
		s.pending[versionFile] = []byte(formatVersion + "\n")
	}
	if !s.exists(ignoreFile) {
		s.pending[ignoreFile] = []byte("*\n")
	}
	if info, err := os.Stat(filepath.Join(dir, storeDir)); found && err == nil && info.Mode()&0o077 != 0 {
		s.Warnings.Add(diag.Warnf(diag.Pos{File: storeDir}, "exposed-secrets", "other users of this machine can open the folder").WithHint("run `chmod 700 %s`", storeDir))
	}
	if s.exists(clusterDir) {
		err = s.loadCluster()
	} else {
		err = s.makeCluster()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Throwaway returns a store of new secrets that are never kept, for looking at
// the shape of a node without touching its real ones.
func Throwaway(now time.Time) (*Store, error) {
	return Open("", Options{Now: now, Algorithm: "ECDSA-P256", CertificateLifetime: time.Hour, TokenLifetime: time.Hour})
}

// read returns a file of the store, as it will be after Commit.
func (s *Store) read(name string) (data []byte, found bool, err error) {
	if data, ok := s.pending[name]; ok || s.dir == "" {
		return data, ok, nil
	}
	data, err = os.ReadFile(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return data, err == nil, err
}

func (s *Store) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(s.dir, name))
	return s.dir != "" && !errors.Is(err, fs.ErrNotExist)
}

func (s *Store) noticef(format string, args ...any) {
	s.Notices = append(s.Notices, fmt.Sprintf(format, args...))
}

// Commit writes what is new. The authorities come before all that depends on
// them, so a kill at any point leaves a store that the next run completes.
func (s *Store) Commit() error {
	folders := map[string][]string{}
	for name := range s.pending {
		folders[filepath.Dir(name)] = append(folders[filepath.Dir(name)], name)
	}
	if len(folders) == 0 && s.newCluster == nil {
		return nil
	}
	if err := s.commitFolder(storeDir, folders[storeDir]); err != nil {
		return err
	}
	delete(folders, storeDir)
	if s.newCluster != nil {
		if err := atomicfile.WriteFolder(filepath.Join(s.dir, clusterDir), s.newCluster); err != nil {
			return err
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if err := s.commitFolder(folder, folders[folder]); err != nil {
			return err
		}
	}
	s.newCluster = nil
	clear(s.pending)
	return nil
}

func (s *Store) commitFolder(folder string, names []string) error {
	dir := filepath.Join(s.dir, folder)
	dirMode, fileMode := fs.FileMode(0o700), fs.FileMode(0o600)
	if folder == publicDir {
		dirMode, fileMode = 0o755, 0o644
	}
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(dir, dirMode), atomicfile.Sweep(dir)); err != nil {
		return err
	}
	batch := atomicfile.NewBatch(dir)
	defer batch.Discard()
	slices.Sort(names)
	for _, name := range names {
		if _, err := batch.Add(filepath.Base(name), s.pending[name], fileMode); err != nil {
			return err
		}
	}
	return batch.Commit()
}
