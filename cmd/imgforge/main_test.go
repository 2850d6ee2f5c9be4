package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/imgforge/imgforge/render/nodetest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"imgforge": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "../../testdata/script",
		RequireExplicitExec: true,
		UpdateScripts:       os.Getenv("UPDATE_SCRIPTS") != "",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N PROGRAM ARG... runs a program that must exit with N.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				if err := ts.Exec(args[1], args[2:]...); err != nil {
					exit, ok := errors.AsType[*exec.ExitError](err)
					if !ok {
						ts.Fatalf("%v", err)
					}
					status = exit.ExitCode()
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
			// age IDENTITY RECIPIENT writes a new key pair to two files.
			"age": func(ts *testscript.TestScript, _ bool, args []string) {
				identity, err := age.GenerateX25519Identity()
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(identity.String()+"\n"), 0o600))
				ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(identity.Recipient().String()+"\n"), 0o644))
			},
			// mode MODE FILE... checks permissions.
			"mode": func(ts *testscript.TestScript, _ bool, args []string) {
				for _, name := range args[1:] {
					info, err := os.Stat(ts.MkAbs(name))
					ts.Check(err)
					if got := fmt.Sprintf("%04o", info.Mode().Perm()); got != args[0] {
						ts.Fatalf("%s has mode %s, want %s", name, got, args[0])
					}
				}
			},
			// show NODE.ign PATH prints the mode and then the text of a file on a node.
			"show": func(ts *testscript.TestScript, absent bool, args []string) {
				file, found := nodetest.Parse(t, []byte(ts.ReadFile(args[0]))).Files[args[1]]
				if found == absent {
					ts.Fatalf("%s has %s: %t", args[0], args[1], found)
				}
				fmt.Fprintf(ts.Stdout(), "%04o\n%s", file.Mode, file.Text)
			},
			// replace FILE OLD NEW edits a file. In NEW, \n is a line break.
			"replace": func(ts *testscript.TestScript, _ bool, args []string) {
				text := ts.ReadFile(args[0])
				if !strings.Contains(text, args[1]) {
					ts.Fatalf("%s does not hold %q", args[0], args[1])
				}
				ts.Check(os.WriteFile(ts.MkAbs(args[0]),
					[]byte(strings.Replace(text, args[1], strings.ReplaceAll(args[2], `\n`, "\n"), 1)), 0o644))
			},
			// windows FILE... saves files again as PowerShell does: UTF-16 with a BOM and CRLF.
			"windows": func(ts *testscript.TestScript, _ bool, args []string) {
				for _, name := range args {
					var saved bytes.Buffer
					text := "\ufeff" + strings.ReplaceAll(ts.ReadFile(name), "\n", "\r\n")
					ts.Check(binary.Write(&saved, binary.LittleEndian, utf16.Encode([]rune(text))))
					ts.Check(os.WriteFile(ts.MkAbs(name), saved.Bytes(), 0o644))
				}
			},
		},
	})
}
