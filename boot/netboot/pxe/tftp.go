package pxe

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/pin/tftp/v3"
)

// ScriptFile is the script that leads iPXE to the HTTP server.
const ScriptFile = "boot.ipxe"

const (
	tftpPort = 69
	// maxTransfers bounds the sockets that clients who never answer can hold.
	maxTransfers = 1024
)

// newTFTP returns a read-only server of the loaders and the script. They are in
// memory, so a client's name for a file never reaches the file system.
func (s *Server) newTFTP() *tftp.Server {
	slots := make(chan struct{}, maxTransfers)
	server := tftp.NewServer(func(name string, transfer io.ReaderFrom) error {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			return s.sendFile(name, transfer)
		default:
			return errors.New("too many transfers")
		}
	}, nil)
	server.SetTimeout(2 * time.Second)
	return server
}

func (s *Server) sendFile(name string, transfer io.ReaderFrom) error {
	// Some firmware ends the name with a stray 0xff.
	name = strings.TrimSuffix(strings.TrimPrefix(name, "/"), "\xff")
	file := s.Loaders[name]
	if name == ScriptFile {
		file = []byte("#!ipxe\nchain " + s.URL + "/" + ScriptFile + "\n")
	}
	outgoing := transfer.(tftp.OutgoingTransfer)
	client := outgoing.RemoteAddr().IP.String()
	if file == nil {
		s.Log.Debug("tftp: no such file", "file", name, "address", client)
		return errors.New("no such file")
	}
	outgoing.SetSize(int64(len(file)))
	if _, err := transfer.ReadFrom(bytes.NewReader(file)); err != nil {
		// Firmware starts a transfer just to learn the size.
		s.Log.Debug("tftp: unfinished", "file", name, "address", client, "error", err)
		return err
	}
	s.Transfers.Inc()
	s.Log.Info("tftp", "file", name, "address", client)
	return nil
}
