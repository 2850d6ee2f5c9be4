package etcd

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/crypto/nacl/secretbox"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/nodetest"
)

// snapshotOf writes a snapshot with a history of keys and values. An empty value deletes its key.
// The lab's tests read the snapshots of a real etcd.
func snapshotOf(t *testing.T, history ...[2]string) string {
	file := filepath.Join(t.TempDir(), "etcd.db")
	db, err := bbolt.Open(file, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		keys, err := tx.CreateBucket([]byte("key"))
		for i, pair := range history {
			revision := append(binary.BigEndian.AppendUint64(nil, uint64(i+1)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			if pair[1] == "" {
				revision = append(revision, 't')
			}
			record := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), pair[0])
			record = protowire.AppendString(protowire.AppendTag(record, 5, protowire.BytesType), pair[1])
			err = errors.Join(err, keys.Put(revision, record))
		}
		_, failed := tx.CreateBucket([]byte("cluster"))
		return errors.Join(err, failed)
	})
	data, unread := os.ReadFile(file)
	sum := sha256.Sum256(data)
	if err := errors.Join(err, db.Close(), unread, os.WriteFile(file, append(data, sum[:]...), 0o600)); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestOnlyAWholeSnapshotIsRead(t *testing.T) {
	file := snapshotOf(t, [2]string{"a", "1"}, [2]string{"b", "2"}, [2]string{"a", ""})
	if s, err := ReadSnapshot(file); err != nil || s.Keys != 1 || s.Revision != 3 {
		t.Fatalf("%+v, %v", s, err)
	}
	whole, _ := os.ReadFile(file)
	textSum := sha256.Sum256([]byte("text"))
	for name, c := range map[string][2]string{
		"empty":         {"", "cut short"},
		"cut":           {string(whole[:len(whole)-1]), "cut short"},
		"a flipped bit": {string(whole[:9000]) + string([]byte{whole[9000] ^ 1}) + string(whole[9001:]), "damaged"},
		"no database":   {"text" + string(textSum[:]), "not a snapshot of etcd"},
	} {
		if err := os.WriteFile(file, []byte(c[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadSnapshot(file); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASnapshotOfAnotherClusterIsRefused(t *testing.T) {
	const caFile, keyFile = "/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/apiserver/encryption.yaml"
	newMaster := func() (s nodestate.State, key [32]byte) {
		n := nodetest.Render(t, nodetest.Project(t, map[string]string{}))["master"]
		_, rest, _ := strings.Cut(n.Text(t, keyFile), "secret: ")
		secret, err := base64.StdEncoding.DecodeString(strings.Trim(strings.Fields(rest)[0], `"`))
		if err != nil {
			t.Fatal(err)
		}
		return nodestate.State{caFile: {Text: n.Text(t, caFile)}, keyFile: {Text: n.Text(t, keyFile)}}, [32]byte(secret)
	}
	ours, ourKey := newMaster()
	theirs, theirKey := newMaster()
	for want, c := range map[string]struct {
		ca  string
		key [32]byte
	}{
		"":                              {ours[caFile].Text, ourKey},
		"another certificate authority": {theirs[caFile].Text, ourKey},
		"does not open its Secrets":     {ours[caFile].Text, theirKey},
		"nothing says which cluster":    {"encrypted", ourKey},
	} {
		var nonce [24]byte
		sealed := "k8s:enc:secretbox:v1:key1:" + string(secretbox.Seal(nonce[:], []byte("secret"), &nonce, &c.key))
		s, err := ReadSnapshot(snapshotOf(t, [2]string{rootCAKey, "k8s\x00" + c.ca + "\x1a"},
			[2]string{systemSecrets + "a", sealed}))
		if err == nil {
			err = s.CheckCluster(ours, secrets.Rotations{})
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASnapshotFromBeforeARotationIsThisClusters(t *testing.T) {
	dir := nodetest.Project(t, map[string]string{})
	open := func() (nodestate.State, secrets.Cluster) {
		n, master := nodetest.Render(t, dir)["master"], nodestate.State{}
		for _, file := range []string{"/etc/kubernetes/pki/ca.crt", kube.EncryptionFile,
			kube.ManifestDir + "/kube-apiserver.yaml"} {
			master[file] = nodestate.Item{Text: n.Text(t, file)}
		}
		store, err := secrets.Open(dir, secrets.Options{Now: time.Now()})
		if err != nil {
			t.Fatal(err)
		}
		return master, store.Cluster
	}
	take := func(c secrets.Cluster) *Snapshot {
		var nonce [24]byte
		key := c.Accepted(secrets.Encryption)[0]
		secret, _ := base64.StdEncoding.DecodeString(key.Private)
		sealed := sealedPrefix + key.Name + ":" + string(secretbox.Seal(nonce[:], []byte("secret"), &nonce, (*[32]byte)(secret)))
		s, err := ReadSnapshot(snapshotOf(t, [2]string{rootCAKey, c.Trusted(secrets.CA)}, [2]string{systemSecrets + "a", sealed},
			[2]string{requestAuthoritiesKey, c.Trusted(secrets.CA) + c.Trusted(secrets.FrontProxyCA)}))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	rotate := func(subject secrets.Subject) {
		for range len(subject.Phases()) + 1 {
			nodetest.Rotate(t, dir, subject)
		}
	}
	firstMaster, first := open()
	rotate(secrets.Encryption)
	_, second := open()
	err := take(second).CheckCluster(firstMaster, first.Rotations)
	if err == nil || !strings.Contains(err.Error(), "secrets/ lacks") {
		t.Errorf("a snapshot that is newer than the store: %v", err)
	}
	rotate(secrets.Subject(secrets.FrontProxyCA))
	var undone []string
	for range len(secrets.Subject(secrets.CA).Phases()) + 1 {
		nodetest.Rotate(t, dir, secrets.Subject(secrets.CA))
		_, meanwhile := open()
		undone = append(undone, fmt.Sprint(take(first).UndoneRotations(meanwhile)))
	}
	// From the phase switch on, pods with the first CA alone cannot reach the API.
	if want := "[front-proxy-ca][front-proxy-ca]" + strings.Repeat("[ca front-proxy-ca]", 3); strings.Join(undone, "") != want {
		t.Errorf("phase by phase, the old snapshot undoes the rotations of %v", undone)
	}
	master, now := open()
	if err := take(first).CheckCluster(master, now.Rotations); err != nil {
		t.Error(err)
	}
	if s := take(first); strings.Join(s.FormerKeys(now), " ") != "key1" {
		t.Errorf("the old snapshot needs the keys %q", s.FormerKeys(now))
	}
	if s := take(now); s.FormerKeys(now) != nil || s.UndoneRotations(now) != nil {
		t.Error("a new snapshot is taken for an old one")
	}
}
