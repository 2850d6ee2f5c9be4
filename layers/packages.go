package layers

import (
	"regexp"
	"strings"

	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

var (
	namePattern        = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:-]*$`)
	fingerprintPattern = regexp.MustCompile(`^([0-9A-F]{40}|[0-9A-F]{64})$`)
)

func (r *reader) repository(item yamlfile.At[RepositoryDefinition]) Repository {
	d := item.Value
	repository := Repository{
		Name: d.Name.Value, BaseURL: r.url(d.BaseURL, ReleaseVer), Metalink: r.url(d.Metalink, ReleaseVer),
		OSKey: d.OSKey, Unsigned: d.Unsigned, Priority: d.Priority.Or(99), Archive: d.Archive, Pos: item.Pos,
	}
	if !namePattern.MatchString(d.Name.Value) {
		r.fail(item.Pos, "bad-value", "add `name:` with letters, digits, dots and dashes", "the repository has no usable name")
	}
	if repository.BaseURL != "" {
		repository.BaseURL = strings.TrimRight(repository.BaseURL, "/") + "/"
	} else if repository.Metalink == "" {
		r.fail(item.Pos, "missing-key", "add `baseurl:` or `metalink:`", "the repository %q has no address", d.Name.Value)
	}
	if countTrue(d.Key.IsSet(), d.OSKey, d.Unsigned) != 1 {
		r.fail(item.Pos, "missing-key", "name the key that signs its packages; `unsigned: true` accepts them without one",
			"the repository %q needs exactly one of key, osKey and unsigned", d.Name.Value)
	}
	if strings.Contains(d.Key.Value, "://") {
		repository.KeyURL = r.url(d.Key, ReleaseVer)
	} else if d.Key.IsSet() {
		repository.Key = r.key(d.Key)
	}
	for _, text := range d.Fingerprints {
		fingerprint := strings.ToUpper(strings.Join(strings.Fields(text.Value), ""))
		if !fingerprintPattern.MatchString(fingerprint) || !d.Key.IsSet() {
			r.fail(text.Pos, "bad-value", "`gpg --show-keys FILE` prints it",
				"a fingerprint needs all its 40 digits, and a `key` to choose from")
		}
		repository.Fingerprints = append(repository.Fingerprints, fingerprint)
	}
	return repository
}

// key reads a local file of OpenPGP keys and armors them afresh, so that the way the file was saved does not affect the lock.
func (r *reader) key(file yamlfile.Text) (armored []byte) {
	data, ok := r.localFile(file)
	if !ok {
		return nil
	}
	keys, err := rpm.ParseKeys(data)
	if err != nil {
		r.fail(file.Pos, "bad-key", "`gpg --export --armor KEY` writes one", "%s is not an OpenPGP public key", file.Value)
	}
	for _, key := range keys {
		armored = append(append(armored, key.Armored()...), '\n')
	}
	return armored
}

func (r *reader) requirement(text yamlfile.Text) yamlfile.Text {
	text = r.expand(text)
	dep, err := rpm.ParseDep(text.Value)
	if err != nil {
		r.fail(text.Pos, "bad-package", "write one to an item, as in [ipset, \"ethtool >= 6\"]", "%v", err)
		return text
	}
	text.Value = dep.String()
	return text
}

func (r *reader) image(text yamlfile.Text) yamlfile.Text {
	text, problems := QualifyImage(r.expand(text))
	r.problems.Add(problems...)
	return text
}

func countTrue(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}
