package qemu

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/imgforge/imgforge/internal/tether"
)

// monitor speaks QMP, QEMU's control protocol. One goroutine may read while others send.
type monitor struct {
	conn    io.ReadWriteCloser
	decoder *json.Decoder
}

// message is a greeting, an answer or an event.
type message struct {
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   struct{ Reason string }
}

// newMonitor returns a monitor and the socket for QEMU's end of it.
func newMonitor() (*monitor, *os.File, error) {
	ours, theirs, err := tether.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	return &monitor{conn: ours, decoder: json.NewDecoder(ours)}, theirs, nil
}

func (m *monitor) send(command string) error {
	_, err := fmt.Fprintf(m.conn, "{\"execute\":%q}\n", command)
	return err
}

// open waits until QEMU has set the machine up and will report events.
func (m *monitor) open() error {
	if err := m.send("qmp_capabilities"); err != nil {
		return err
	}
	for {
		var msg message
		switch err := m.decoder.Decode(&msg); {
		case err != nil:
			return err
		case msg.Error != nil:
			return fmt.Errorf("QEMU's monitor: %s", msg.Error.Desc)
		case msg.Return != nil:
			return nil
		}
	}
}

// Reasons for the end of a machine. The first two are QEMU's words.
const (
	reasonPowerOff = "guest-shutdown"
	reasonReboot   = "guest-reset"
	reasonStopped  = "stopped"
)

// watch waits for the machine's end and returns the reason, or "" if QEMU exited without giving one. After
// reasonStopped QEMU is still running, and the caller must kill it.
func (m *monitor) watch() string {
	for {
		var msg message
		switch err := m.decoder.Decode(&msg); {
		case err != nil:
			return ""
		case msg.Event == "SHUTDOWN":
			return msg.Data.Reason
		case msg.Event == "STOP":
			return reasonStopped
		}
	}
}
