package filetree

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
)

func tmpfilesLine(action, p string, e Entry) string {
	return fmt.Sprintf("%s %s %04o %s %s -", action, tmpfilesPath(p),
		e.Permissions(), cmp.Or(e.User, "root"), cmp.Or(e.Group, "root"))
}

func tmpfilesLink(p, target string) string {
	return fmt.Sprintf("L %s - - - - %s", tmpfilesPath(p), tmpfilesArgument(target))
}

// tmpfilesArgument writes a line's last field, which takes escapes but no quotes.
func tmpfilesArgument(text string) string {
	return strings.NewReplacer(`\`, `\\`, "%", "%%", " ", `\x20`).Replace(text)
}

func tmpfilesPath(p string) string {
	p = strings.ReplaceAll(p, "%", "%%")
	if !strings.ContainsAny(p, ` "'\`) {
		return p
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(p) + `"`
}

// latePath returns the path to write for p in a tmpfiles.d line with these owners, so that the
// line is not applied before the owners exist.
//
// The first boot's initramfs runs `systemd-tmpfiles --prefix` for each of the OS's early folders, before systemd-sysusers
// has made any package's account, and stops the boot at a name that it does not know. --prefix compares the text of a path,
// so a line that goes through a link to the folder is left for the real root, where the account exists.
func (b Base) latePath(p, user, group string) (string, error) {
	if !needsAccount(user) && !needsAccount(group) {
		return p, nil
	}
	for _, folder := range distro.FCOS.EarlyFolders {
		if !distro.Under(p, folder) {
			continue
		}
		for _, link := range distro.FCOS.Aliases(folder)[1:] {
			if target, _ := b.Resolve(link); target == folder {
				return link + p[len(folder):], nil
			}
		}
		return "", fmt.Errorf("must belong to root, as the first boot fills %s before it has made any account", folder)
	}
	return p, nil
}

// needsAccount reports whether systemd-tmpfiles has to look an owner up.
func needsAccount(owner string) bool {
	owner = strings.TrimLeft(owner, ":")
	return owner != "root" && owner != "-" && strings.Trim(owner, "0123456789") != ""
}

// stateLine returns the tmpfiles.d line that makes a folder ("d") or a copy ("C") at p, with the entry's owner.
func (b Base) stateLine(action, p string, e Entry) (string, error) {
	late, err := b.latePath(p, e.User, e.Group)
	line := tmpfilesLine(action, late, e)
	if action == "C" && late != p {
		line += " " + tmpfilesArgument(factoryDir+p)
	}
	return line, err
}

// tmpfilesFields matches a line's type, path, mode, user and group, with what lies between them.
var tmpfilesFields = regexp.MustCompile(
	`^(\s*[^#\s]\S*\s+["']?)(/[^\s"']*)((?:[^\s"']*|[^"']*["'])\s+\S+\s+(\S+)(?:\s+(\S+))?.*)`)

// withLatePaths applies latePath to each line of a file of tmpfiles.d.
func (b Base) withLatePaths(text string) (string, error) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		fields := tmpfilesFields.FindStringSubmatch(line)
		if fields == nil {
			continue
		}
		head, p, tail := fields[1], fields[2], fields[3]
		late, err := b.latePath(p, fields[4], fields[5])
		if err != nil {
			return "", fmt.Errorf("names %s, which %w", p, err)
		}
		lines[i] = head + late + tail
		// A C or L line without a last field takes its source from the line's own path under
		// factoryDir. That path has just changed, so the source must be written out.
		rest := strings.Fields(tail)
		if late != p && strings.ContainsAny(strings.TrimSpace(head)[:1], "CL") && (len(rest) < 5 || rest[4] == "-") {
			rest = append(rest, "-", "-")[:4]
			lines[i] = head + late + " " + strings.Join(rest, " ") + " " + factoryDir + p
		}
	}
	return strings.Join(lines, "\n"), nil
}

const maxTmpfiles = 1 << 20

// overrideTmpfiles checks a source's own tmpfiles.d files. If one would stop the first boot
// (see latePath), a corrected copy in /etc overrides it.
func (l *Layer) overrideTmpfiles(source *Source) {
	files, err := l.tree.base.readTmpfiles(source)
	l.tree.readErr = cmp.Or(l.tree.readErr, err)
	for _, f := range files {
		l.noteOwnFolders(f.text, source)
		corrected, err := l.tree.base.withLatePaths(f.text)
		switch {
		case err != nil:
			l.tree.problems.Add(diag.Errorf(source.Pos, "unknown-owner", "%s: %s %v", source.Name, f.path, err))
		case corrected == f.text:
		case distro.Under(f.path, "/etc"):
			l.tree.problems.Add(diag.Errorf(source.Pos, "unknown-owner",
				"%s: %s names an owner for a path that the first boot makes before any account", source.Name, f.path).
				WithHint("write /srv for /var/srv, /home for /var/home and so on, or move the file to /usr/lib/tmpfiles.d"))
		default:
			l.add(Bytes(source.Name, source.Pos, "/etc/tmpfiles.d/"+path.Base(f.path), 0o644, []byte(corrected)))
		}
	}
}

type textFile struct{ path, text string }

// readTmpfiles returns a source's files of tmpfiles.d. It reads no further than the last of them.
func (b Base) readTmpfiles(source *Source) (files []textFile, err error) {
	var wanted []string
	for _, e := range source.Entries {
		dir, _ := b.Resolve(path.Dir(e.Path))
		isConfig := path.Ext(e.Path) == ".conf" && (dir == "/usr/lib/tmpfiles.d" || dir == "/etc/tmpfiles.d")
		if isConfig && e.Mode.IsRegular() && e.HardLink == "" && e.Size <= maxTmpfiles {
			wanted = append(wanted, e.Path)
		}
	}
	if len(wanted) == 0 || source.Walk == nil {
		return nil, nil
	}
	errDone := errors.New("read them all")
	err = source.Walk(func(p string, body io.Reader) error {
		if !slices.Contains(wanted, p) {
			return nil
		}
		text, err := io.ReadAll(io.LimitReader(body, maxTmpfiles))
		files = append(files, textFile{p, string(text)})
		if err == nil && len(files) == len(wanted) {
			return errDone
		}
		return err
	})
	if errors.Is(err, errDone) {
		err = nil
	}
	return files, err
}
