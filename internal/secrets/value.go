package secrets

import (
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// This file keeps the secrets that the user gives, for ${{ secrets.NAME }}.

// MaxValue is the most bytes that one may have. Kubernetes has the same limit for a Secret.
const MaxValue = 1 << 20

const valueSuffix = ".txt"

// ValueID names one of the user's own secrets.
type ValueID struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"` // empty if it is for the whole cluster
}

// String names the secret in a message.
func (id ValueID) String() string {
	if id.Node == "" {
		return "the secret " + id.Name
	}
	return "the secret " + id.Name + " of " + id.Node
}

// Validate checks the name. Its message does not quote a bad one, which may be a value that was typed in its place.
func (id ValueID) Validate() error {
	if values.IsSecret(values.SecretPrefix + id.Name) {
		return nil
	}
	return diag.Errorf(diag.Pos{}, "bad-value", "this is not a name for a secret").
		WithHint("use at most 128 letters, digits, hyphens, dots and underscores; the value comes from standard input").Err()
}

func (id ValueID) file() string {
	if id.Node == "" {
		return valuesDir + "/" + id.Name + valueSuffix
	}
	return valuesDir + "/" + id.Name + "@" + id.Node + valueSuffix
}

// Value is one of the user's own secrets. One that cannot be read has only an Err, which matters only to what uses it.
type Value struct {
	Text string
	Err  error
}

// Values are the user's own secrets.
type Values map[ValueID]Value

// For returns a node's own secret of a name, or else the cluster's.
func (v Values) For(node, name string) (value Value, found bool) {
	if value, found := v[ValueID{name, node}]; found {
		return value, true
	}
	value, found = v[ValueID{Name: name}]
	return value, found
}

// ParseValue returns the secret in a text file, or in what was typed. A secret of one line loses the line ends that `echo`
// and editors add. Messages name the source, and never quote the text.
func ParseValue(source string, data []byte) (string, error) {
	at := diag.Pos{File: source}
	if len(data) > MaxValue {
		return "", diag.Errorf(at, "limit", "a secret may have at most %d MiB", MaxValue>>20).Err()
	}
	text, problems := yamlfile.PlainText(source, data)
	if problems != nil {
		return "", problems[0].WithHint("a secret is UTF-8 text: encode anything else with base64").Err()
	}
	lines := lists.Filter(strings.Split(string(text), "\n"), func(line string) bool { return strings.TrimSpace(line) != "" })
	switch {
	case len(lines) == 0:
		return "", diag.Errorf(at, "empty-file", "the secret is empty").
			WithHint("give `imgforge secrets set` a value; a variable or a command that feeds it may have none").Err()
	case len(lines) > 1:
		return string(text), nil
	case strings.TrimSpace(lines[0]) != lines[0]:
		return "", diag.Errorf(at, "bad-value", "the secret starts or ends with a space").
			WithHint("remove that: it usually comes from copying, and would make a wrong password").Err()
	}
	return lines[0], nil
}

// ValueIDs lists the user's own secrets in the project in dir. It decrypts nothing.
func ValueIDs(dir string) ([]ValueID, error) { return withoutKeys(dir).valueIDs() }

func (s *Store) valueIDs() (ids []ValueID, err error) {
	if s.IsThrowaway() {
		return nil, nil
	}
	names, err := s.namesIn(valuesDir, valueSuffix)
	for _, file := range names {
		name, node, _ := strings.Cut(file, "@")
		ids = append(ids, ValueID{name, node})
	}
	return ids, err
}

// Values reads all the user's own secrets.
func (s *Store) Values() (Values, error) {
	ids, err := s.valueIDs()
	if err != nil {
		return nil, err
	}
	all := Values{}
	for _, id := range ids {
		var text string
		data, _, err := s.read(id.file())
		if err == nil {
			text, err = ParseValue(s.path(id.file()), data)
		}
		all[id] = Value{text, err}
	}
	return all, nil
}

// ValuesWith is Store.Values for a store that it opens with the keyring, and does not change.
func ValuesWith(dir string, keyring *Keyring) (Values, error) {
	s, _, err := load(dir, Options{Keyring: keyring})
	if err != nil {
		return nil, err
	}
	return s.Values()
}

// SetValue writes a secret that ParseValue has returned, and reports whether the store had one of that ID before.
func (s *Store) SetValue(id ValueID, value string) (existed bool, err error) {
	ids, err := s.valueIDs()
	if err != nil {
		return false, err
	}
	// On macOS, both would be one file.
	differsInCase := func(o ValueID) bool { return o.Name != id.Name && strings.EqualFold(o.Name, id.Name) }
	if i := slices.IndexFunc(ids, differsInCase); i >= 0 {
		return false, diag.Errorf(diag.Pos{}, "duplicate", "%s differs from %s only in its letters' case", id.Name, ids[i].Name).
			WithHint("use that name, or quite another").Err()
	}
	// Encrypting the same value again would give other bytes, and so a change in git.
	if former, _, _ := s.read(id.file()); string(former) == value {
		return true, nil
	}
	if err := s.useThirdFormat(); err != nil {
		return false, err
	}
	s.pending[id.file()] = []byte(value)
	return slices.Contains(ids, id), nil
}

// RemoveValue deletes a secret at once.
func (s *Store) RemoveValue(id ValueID) error { return s.removeFile(id.file()) }
