package etcd

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/imgforge/imgforge/internal/diag"
)

// Snapshot describes a file that has been read to its end and found whole.
type Snapshot struct {
	File string `json:"file"`
	Size int64  `json:"size"`
	// SHA256 is the checksum of the database, which etcd appends to it.
	SHA256   string `json:"sha256"`
	Revision int64  `json:"revision"`
	Keys     int    `json:"keys"`
	// Version is the version of the etcd cluster, such as 3.6.0.
	Version string `json:"version"`

	// values holds the latest values of the keys that tell one Kubernetes cluster from another.
	values map[string][]byte
	// keyNames has the name of the encryption key of each Secret that imgforge's provider has encrypted.
	keyNames map[string]string
}

func badSnapshot(file, hint, format string, args ...any) error {
	return diag.Errorf(diag.Pos{File: file}, "bad-snapshot", format, args...).WithHint("%s", hint).Err()
}

// ReadSnapshot verifies a snapshot's checksum, and reads every key in it.
func ReadSnapshot(file string) (*Snapshot, error) {
	s := &Snapshot{File: file, values: map[string][]byte{}, keyNames: map[string]string{}}
	if err := s.verifyChecksum(); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(file, 0, &bbolt.Options{ReadOnly: true})
	if err == nil {
		err = errors.Join(db.View(s.readKeys), db.Close())
	}
	if err != nil {
		return nil, badSnapshot(file, "take one with `imgforge etcd snapshot`", "this is not a snapshot of etcd: %v", err)
	}
	return s, nil
}

func (s *Snapshot) verifyChecksum() error {
	info, err := os.Stat(s.File)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return diag.Errorf(diag.Pos{File: s.File}, "missing-file", "cannot read the snapshot: %v", failure.Err).Err()
	}
	if !info.Mode().IsRegular() {
		return badSnapshot(s.File, "name one snapshot", "this is not a file")
	}
	f, err := os.Open(s.File)
	if err != nil {
		return err
	}
	defer f.Close()
	s.Size = info.Size()
	sum := sha256.New()
	if _, err := io.CopyN(sum, f, max(0, s.Size-sha256.Size)); err != nil {
		return err
	}
	appended, err := io.ReadAll(f)
	if err != nil {
		return err
	}
	if !bytes.Equal(sum.Sum(nil), appended) {
		return badSnapshot(s.File, "use another snapshot, and decompress it first; a copy of member/snap/db is not one",
			"the file is cut short, damaged or not a snapshot: it does not end in its own checksum")
	}
	s.SHA256 = hex.EncodeToString(appended)
	return nil
}

// readKeys walks etcd's history. A record's name is its revision, followed by "t" if the record deletes the key.
func (s *Snapshot) readKeys(tx *bbolt.Tx) error {
	const revisionLength = 17
	history, settings := tx.Bucket([]byte("key")), tx.Bucket([]byte("cluster"))
	if history == nil || settings == nil {
		return errors.New("it lacks etcd's tables")
	}
	s.Version = string(settings.Get([]byte("clusterVersion")))
	live := map[string]bool{}
	err := history.ForEach(func(revision, record []byte) error {
		key, value, err := parseKeyValue(record)
		if err != nil || len(revision) < revisionLength {
			return errors.New("a record is damaged")
		}
		s.Revision = int64(binary.BigEndian.Uint64(revision))
		if len(revision) > revisionLength {
			delete(live, key)
			delete(s.values, key)
			delete(s.keyNames, key)
			return nil
		}
		live[key] = true
		s.noteKeyName(key, value)
		if key == rootCAKey || key == requestAuthoritiesKey || strings.HasPrefix(key, systemSecrets) {
			s.values[key] = slices.Clone(value)
		}
		return nil
	})
	s.Keys = len(live)
	return err
}

// parseKeyValue reads two fields of etcd's mvccpb.KeyValue.
func parseKeyValue(record []byte) (key string, value []byte, err error) {
	const keyField, valueField = 1, 5
	fields := map[protowire.Number][]byte{}
	for len(record) > 0 {
		number, kind, length := protowire.ConsumeField(record)
		if length < 0 {
			return "", nil, protowire.ParseError(length)
		}
		if kind == protowire.BytesType {
			fields[number], _ = protowire.ConsumeBytes(record[protowire.SizeTag(number):])
		}
		record = record[length:]
	}
	return string(fields[keyField]), fields[valueField], nil
}
