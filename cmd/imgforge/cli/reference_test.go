package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var updateReference = flag.Bool("update", false, "rewrite docs/reference/commands.md")

const referenceCommand = "go test ./cmd/imgforge/cli -run CommandReference -update"

func TestCommandReference(t *testing.T) {
	const page = "../../../docs/reference/commands.md"
	root := newRoot(&app{})
	withKeyring(t.Context(), root) // It adds the flag --age-identity.
	want := commandReference(root)
	if *updateReference {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(page); string(got) != want {
		t.Errorf("docs/reference/commands.md is out of date: run `%s` (%v)", referenceCommand, err)
	}
}

// commandReference returns the help of every command as one Markdown page.
func commandReference(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\n<!-- Generated from the program's help by `%s`. -->\n\n", referenceCommand)
	fmt.Fprintf(&page, "```text\n%s\n```\n\n| Command | Does |\n| --- | --- |\n", root.Long)
	for _, cmd := range root.Commands() {
		fmt.Fprintf(&page, "| [`%s`](#imgforge-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
	}
	page.WriteString("\nEvery command takes these flags:\n")
	writeFlagTable(&page, root.PersistentFlags())
	for _, cmd := range root.Commands() {
		writeCommandSection(&page, cmd, "##")
	}
	return page.String()
}

func writeCommandSection(page *strings.Builder, cmd *cobra.Command, heading string) {
	fmt.Fprintf(page, "\n%s %s\n\n%s.\n", heading, cmd.CommandPath(), cmd.Short)
	if cmd.Name() == "completion" {
		// Cobra writes these subcommands' help, which is long and the same for every program.
		page.WriteString("`imgforge completion bash --help` says how to install it; likewise `zsh`, `fish` and `powershell`.\n")
		return
	}
	if cmd.Long != "" || !cmd.HasSubCommands() {
		help := cmd.Parent().CommandPath() + " " + cmd.Use + "\n\n" + cmd.Long
		fmt.Fprintf(page, "\n```text\n%s\n```\n", strings.TrimSpace(help))
	}
	writeFlagTable(page, cmd.LocalFlags())
	if cmd.Example != "" {
		fmt.Fprintf(page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	for _, subcommand := range cmd.Commands() {
		writeCommandSection(page, subcommand, heading+"#")
	}
}

func writeFlagTable(page *strings.Builder, flags *pflag.FlagSet) {
	if !flags.HasAvailableFlags() {
		return
	}
	page.WriteString("\n| Flag | Meaning |\n| --- | --- |\n")
	escape := strings.NewReplacer("|", `\|`, "*", `\*`).Replace
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + argument)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		switch f.DefValue {
		case "", "false", "0", "0s", "[]":
		default:
			usage += fmt.Sprintf(" (default: `%s`)", strings.Trim(f.DefValue, "[]"))
		}
		fmt.Fprintf(page, "| `%s` | %s |\n", escape(name), escape(usage))
	})
}
