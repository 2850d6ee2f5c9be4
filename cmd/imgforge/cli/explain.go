package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/diag/rules"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/redact"
)

func newExplainCommand(a *app) *cobra.Command {
	var node string
	cmd := &cobra.Command{
		Use:   "explain (--node N [PATH] | RULE)",
		Short: "Say where a node's files and settings came from, or what a rule means",
		Long: `With --node, list the node's settings, files, units and users with their origins.
PATH narrows that to one file, folder, unit or setting. Nothing is written, and the
secret store is not opened. The values of vars are hidden, and so are other secrets
where their name or shape gives them away.

Without --node, say what the rule in a message's [brackets] means.`,
		Example: "  imgforge explain --node m1 /etc/hostname\n" +
			"  imgforge explain --node w1 kubelet.maxPods\n  imgforge explain unknown-key",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch subject := append(args, "")[0]; {
			case node != "":
				return a.explainNode(cmd.Context(), node, subject)
			case subject == "" || strings.HasPrefix(subject, "/"):
				return usagef("name a node with --node, or a rule")
			default:
				return a.explainRule(subject)
			}
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "the `name` of a node, or of a role without nodes")
	return cmd
}

func (a *app) explainRule(name string) error {
	rule, err := rules.Lookup(strings.Trim(name, "[]"))
	if err != nil {
		return err
	}
	text := rule.Name + ": " + rule.Meaning
	if rule.Fix != "" {
		text += "\nFix: " + rule.Fix
	}
	return a.print(rule, "%s\n", text)
}

// explanation is the result of explain --node.
type explanation struct {
	Node     string             `json:"node"`
	Settings []yamlfile.Setting `json:"settings"`
	Entries  []explainedEntry   `json:"entries"`
}

type explainedEntry struct {
	Kind    ignition.Kind     `json:"kind"`
	Name    string            `json:"name"`
	Mode    string            `json:"mode,omitempty"`
	Origins []ignition.Origin `json:"origins"` // each merges over those before it
}

func (a *app) explainNode(ctx context.Context, name, subject string) error {
	e := explanation{name, []yamlfile.Setting{}, []explainedEntry{}}
	err := a.withProject(func(w *render.Workspace) error {
		nodes, err := w.Select("", name)
		if err != nil {
			return err
		}
		config, err := w.Preview(ctx, nodes[0])
		if err != nil {
			return err
		}
		settings, redactor := w.Project.Settings(nodes[0]), redact.New(nodes[0].Values)
		for i, s := range settings {
			settings[i].Value = redactor.Setting(s.Key, s.Value)
		}
		return e.fill(settings, config, subject)
	})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(e)
	}
	return a.printExplanation(e)
}

// fill keeps the settings and entries that are the subject or lie under it.
func (e *explanation) fill(settings []yamlfile.Setting, config *ignition.Config, subject string) error {
	var known []string
	matches := func(name, separator string) bool {
		known = append(known, name)
		return subject == "" || name == subject || strings.HasPrefix(name, strings.TrimSuffix(subject, separator)+separator)
	}
	for _, s := range settings {
		if matches(s.Key, ".") {
			e.Settings = append(e.Settings, s)
		}
	}
	for _, entry := range config.Entries {
		unitPath := "/etc/systemd/system/" + entry.Name
		if matches(entry.Name, "/") ||
			entry.Kind() == ignition.KindUnit && (matches(unitPath, "/") || strings.HasPrefix(subject, unitPath+".d")) {
			explained := explainedEntry{Kind: entry.Kind(), Name: entry.Name, Origins: entry.Origins}
			if mode, set := entry.Mode(); set {
				explained.Mode = fmt.Sprintf("%04o", mode)
			}
			e.Entries = append(e.Entries, explained)
		}
	}
	if len(e.Settings)+len(e.Entries) > 0 {
		return nil
	}
	return diag.Errorf(diag.Pos{}, "unknown-name", "no file of the project gives %s a file, unit or setting %q", e.Node, subject).
		WithHint("%s", diag.Suggest(subject, slices.Compact(known))).Err()
}

func (a *app) printExplanation(e explanation) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, s := range e.Settings {
		fmt.Fprintf(table, "setting\t%s = %.60s\t%s\n", diag.Printable(s.Key), diag.Printable(s.Value), s.Pos)
	}
	for _, entry := range e.Entries {
		fmt.Fprintf(table, "%s\t%s\t%s\n", entry.Kind,
			diag.Printable(strings.TrimSpace(entry.Name+" "+entry.Mode)), entry.Origins[0])
		for _, origin := range entry.Origins[1:] {
			fmt.Fprintf(table, "\t  changed by\t%s\n", origin)
		}
	}
	return table.Flush()
}
