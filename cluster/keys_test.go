package cluster_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/render/nodetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) nodetest.SSHKey {
	key, err := nodetest.NewSSHKey(t.TempDir())
	must(t, err)
	return key
}

func TestKeysComeFromTheAgentAndTheHomeFolder(t *testing.T) {
	home, keyring := t.TempDir(), agent.NewKeyring()
	keys := cluster.Keys{Home: home, AgentSocket: filepath.Join(home, "agent")}
	count := func() int {
		signers, done, _ := keys.Open()
		done()
		return len(signers)
	}
	if _, _, err := keys.Open(); err == nil {
		t.Error("no key is no error")
	}
	must(t, keyring.Add(agent.AddedKey{PrivateKey: newKey(t).Private}))
	listener, err := net.Listen("unix", keys.AgentSocket)
	must(t, err)
	defer listener.Close()
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go agent.ServeAgent(keyring, socket)
		}
	}()
	must(t, os.Rename(filepath.Dir(newKey(t).File), home+"/.ssh"))
	if got := count(); got != 2 {
		t.Errorf("%d keys, want the agent's and the file's", got)
	}
	keys.Files = []string{newKey(t).File}
	if count() != 1 {
		t.Error("a named key is not the only one")
	}
}
