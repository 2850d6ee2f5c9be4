package secrets

import (
	"os"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

// The contents of ignoreFile. Neither lets a plain secret into git, so it does
// not matter which of them an interruption leaves.
const (
	ignorePlain     = "*\n"
	ignoreEncrypted = `# Git gets only what is encrypted.
*
!/.gitignore
!/version
!/encrypted/
!/encrypted/.gitattributes
!/encrypted/recipients.txt
!/encrypted/*/
!/encrypted/**/*.age
.imgforge-tmp-*
`
)

// writeGitFiles writes the files with which git can hold an encrypted store and people can review it. It also keeps the
// project's .gitignore from hiding secrets/.
func (s *Store) writeGitFiles() error {
	s.pending[ignoreFile] = []byte(ignoreEncrypted)
	s.pending[attributesFile] = []byte("*.age binary\n") // or git might convert line ends in them
	s.pending[recipientsFile] = listRecipients(s.vault.recipients)
	if err := s.Commit(); err != nil {
		return err
	}
	const projectIgnore, exception = ".gitignore", "!/secrets/"
	data, found, err := s.readFile(projectIgnore)
	if !found {
		return err
	}
	isOneOf := func(patterns ...string) func(string) bool {
		return func(line string) bool { return slices.Contains(patterns, strings.TrimSpace(line)) }
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), isOneOf("/secrets/", "/secrets"))
	text := strings.Join(lines, "")
	// These patterns match other folders too, so they stay, and get an exception.
	if slices.ContainsFunc(lines, isOneOf("secrets/", "secrets", "**/secrets/", "**/secrets")) &&
		!slices.ContainsFunc(lines, isOneOf(exception)) {
		text = strings.TrimSuffix(text, "\n") + "\n" + exception + "\n"
	}
	if text == string(data) {
		return nil
	}
	info, err := os.Stat(s.onDisk(projectIgnore))
	if err != nil {
		return err
	}
	s.noticef("%s no longer hides %s/; %s keeps plain files out of git", projectIgnore, storeDir, ignoreFile)
	return atomicfile.Write(s.onDisk(projectIgnore), []byte(text), info.Mode().Perm())
}
