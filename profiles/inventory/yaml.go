package inventory

import (
	"bytes"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// pairs returns a mapping's keys and values, and nothing for any other node.
func pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// members reads `hosts` or `children`. Besides a mapping they may be one name, or
// a list of names as `ansible-inventory --list` prints.
func members(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	if n.Kind == yaml.MappingNode || yamlfile.IsNull(n) {
		return pairs(n)
	}
	names := n.Content
	if n.Kind == yaml.ScalarNode {
		names = []*yaml.Node{n}
	}
	return func(yield func(name, body *yaml.Node) bool) {
		for _, name := range names {
			if !yield(name, nil) {
				return
			}
		}
	}
}

func (a *ansible) readYAML(file string, data []byte) {
	root, problems := yamlfile.Parse(file, data)
	a.problems.Add(problems...)
	if root == nil {
		return
	}
	at := yamlfile.PosOf(file, root)
	switch {
	case root.Kind != yaml.MappingNode:
		a.errorf(at, "an inventory maps groups to their `hosts`, `children` and `vars`; a playbook is not one",
			"this is not an inventory")
		return
	case yamlfile.Lookup(root, "plugin") != nil:
		a.errorf(at, "run `ansible-inventory -i FILE --list > hosts.json`, and import that", "this inventory is made by a plugin")
		return
	}
	for name, body := range pairs(root) {
		if name.Value != "_meta" {
			a.readGroup(file, name, body)
		}
	}
	for name, body := range pairs(yamlfile.Lookup(root, "_meta", "hostvars")) {
		a.addHosts(a.group("all"), name.Value, a.variables(file, body), yamlfile.PosOf(file, name))
	}
}

func (a *ansible) readGroup(file string, name, body *yaml.Node) *group {
	g := a.group(name.Value)
	if body != nil && body.Kind != yaml.MappingNode && !yamlfile.IsNull(body) {
		a.errorf(yamlfile.PosOf(file, name), "put hosts under `hosts:`, and variables under `vars:`",
			"%.80q is not a group", name.Value)
	}
	for key, value := range pairs(body) {
		switch key.Value {
		case "vars":
			for _, v := range a.variables(file, value) {
				g.inline[v.name] = v
			}
		case "hosts", "children":
			for member, inner := range members(value) {
				switch at := yamlfile.PosOf(file, member); {
				case member.Kind != yaml.ScalarNode || member.Value == "" || strings.ContainsAny(member.Value, " ="):
					a.errorf(at, "write each as `NAME:` on a line of its own, with no dash before it", "this is not a name")
				case key.Value == "hosts":
					a.addHosts(g, member.Value, a.variables(file, inner), at)
				default:
					a.addChild(g, a.readGroup(file, member, inner), at)
				}
			}
		default:
			a.errorf(yamlfile.PosOf(file, key), "check the indentation: a group has `hosts`, `children` and `vars`",
				"the group %.80q has the unknown key %.80q", g.name, key.Value)
		}
	}
	return g
}

func (a *ansible) variables(file string, n *yaml.Node) (all []*variable) {
	if n != nil && n.Kind != yaml.MappingNode && !yamlfile.IsNull(n) {
		a.errorf(yamlfile.PosOf(file, n), "write NAME: VALUE, one to a line", "these are not variables")
	}
	for key, value := range pairs(n) {
		all = append(all, &variable{key.Value, value, yamlfile.PosOf(file, key)})
	}
	return all
}

// readVariableFiles reads group_vars and host_vars in dir. It returns what is
// there for groups and hosts that the inventory lacks.
func (a *ansible) readVariableFiles(dir string) (orphans []string) {
	for _, folder := range []string{"group_vars", "host_vars"} {
		entries, _ := os.ReadDir(filepath.Join(dir, folder)) // both are optional
		for _, entry := range entries {
			path := filepath.Join(dir, folder, entry.Name())
			into := a.scopeOf(folder, entry.Name())
			if name, ok := cutVariablesEnding(entry.Name()); into == nil && ok {
				into = a.scopeOf(folder, name)
			}
			if into != nil {
				a.readVariables(path, into, 0)
			} else if !strings.HasPrefix(entry.Name(), ".") {
				orphans = append(orphans, path)
			}
		}
	}
	return orphans
}

func (a *ansible) scopeOf(folder, name string) map[string]*variable {
	if g := a.groups[name]; g != nil && folder == "group_vars" {
		return g.files
	}
	if h := a.byName[name]; h != nil && folder == "host_vars" {
		return h.files
	}
	return nil
}

func cutVariablesEnding(name string) (string, bool) {
	ending := filepath.Ext(name)
	return strings.TrimSuffix(name, ending), slices.Contains([]string{"", ".yml", ".yaml", ".json"}, ending)
}

// readVariables reads a file, or a folder's files in the order of their names.
func (a *ansible) readVariables(path string, into map[string]*variable, depth int) {
	const deepest = 8 // links may form a loop
	if entries, err := os.ReadDir(path); err == nil && depth < deepest {
		for _, entry := range slices.DeleteFunc(entries, isNoVariablesFile) {
			a.readVariables(filepath.Join(path, entry.Name()), into, depth+1)
		}
		return
	}
	data, problems := readFile(path)
	if bytes.HasPrefix(data, []byte(vaultHeader)) {
		a.problems.Add(notImported(diag.Pos{File: path}, "this file is encrypted with Ansible Vault"))
		return
	}
	a.problems.Add(problems...)
	documents, problems := yamlfile.ParseAll(path, data)
	a.problems.Add(problems...)
	for _, document := range documents {
		for _, v := range a.variables(path, document) {
			into[v.name] = v
		}
	}
}

func isNoVariablesFile(entry fs.DirEntry) bool {
	_, known := cutVariablesEnding(entry.Name())
	return !known || strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(entry.Name(), "~")
}
