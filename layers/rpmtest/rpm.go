package rpmtest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
)

// RPM returns the package's file, signed unless key is nil.
func RPM(t T, p Package, key *Key) []byte {
	t.Helper()
	return Assemble(t, p, Payload(t, p), func(signed []byte) []header.Entry {
		if key == nil {
			return nil
		}
		return []header.Entry{header.Bytes(header.RSASignature, key.Sign(t, signed))}
	})
}

// Assemble returns a package file with p's header, any cpio archive, and the
// entries that sign adds to the signature header.
func Assemble(t T, p Package, cpio []byte, sign func(signed []byte) []header.Entry) []byte {
	t.Helper()
	payload := Compress(t, "zst", cpio)
	main := mainHeader(t, p.withDefaults(), payload)
	signed := append([]byte(header.Magic), main.Blob()...)
	signatures, err := header.New(header.Signatures, append(sign(signed),
		header.String(header.SHA256, digest(signed)), header.Int32s(header.LegacySize, uint64(len(signed)+len(payload))))...)
	must(t, err)
	lead := make([]byte, 96)
	copy(lead, "\xed\xab\xee\xdb\x03")
	lead[79] = 5 // a signature header follows
	return slices.Concat(lead, []byte(header.Magic), signatures.Blob(), make([]byte, -len(signatures.Blob())&7), signed, payload)
}

// Open makes the package, unsigned, and opens it.
func Open(t T, p Package) *rpm.Archive {
	t.Helper()
	path := filepath.Join(t.TempDir(), p.Location())
	write(t, path, RPM(t, p, nil))
	a, err := rpm.Open(path, p.NEVRA(), rpm.Trust{AllowUnsigned: true})
	must(t, err)
	return a
}

// Describe returns what p's header says, as the solver takes it.
func Describe(t T, p Package) *rpm.Package {
	t.Helper()
	described, err := rpm.FromHeader(mainHeader(t, p.withDefaults(), nil))
	must(t, err)
	return described
}

// Database writes an rpmdb.sqlite in which the packages are installed.
func Database(t T, path string, packages ...Package) {
	t.Helper()
	var added []rpmdb.Added
	for _, p := range packages {
		added = append(added, rpmdb.Added{Header: mainHeader(t, p.withDefaults(), nil)})
	}
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, rpmdb.Write(path, "", added))
}

// Payload returns p's files as a cpio archive. As rpm does, it stores the
// content of hard links with the last of them.
func Payload(t T, p Package) []byte {
	p = p.withDefaults()
	var cpio bytes.Buffer
	add := func(name string, inode int, mode uint64, links int, data []byte) {
		fmt.Fprintf(&cpio, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00",
			inode, mode, 0, links, BuildTime, len(data), 0, len(name)+1, 0, name)
		cpio.Write(make([]byte, -cpio.Len()&3))
		cpio.Write(data)
		cpio.Write(make([]byte, -cpio.Len()&3))
	}
	names, written := map[int]int{}, map[int]int{}
	for i := range p.Files {
		names[p.inode(i)]++
	}
	for i, f := range p.Files {
		var data []byte
		inode := p.inode(i)
		written[inode]++
		if written[inode] == names[inode] {
			data = p.Files[inode-1].content(t)
		}
		if !f.Ghost {
			add("."+f.Path, inode, f.unixMode(), names[inode], data)
		}
	}
	add("TRAILER!!!", 0, 0, 1, nil)
	return cpio.Bytes()
}

// inode counts from 1, and is that of the file which has the content.
func (p Package) inode(i int) int {
	if target := p.Files[i].HardLink; target != "" {
		i = p.find(target)
	}
	return i + 1
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func mainHeader(t T, p Package, payload []byte) *header.Header {
	const sha256Number = 8
	entries := []header.Entry{
		header.String(header.Name, p.Name), header.String(header.Version, p.Version), header.String(header.Release, p.Release),
		header.String(header.Arch, p.Arch), header.String(header.OS, "linux"), header.String(header.License, p.License),
		header.String(header.SourceRPM, p.Name+"-"+p.Version+"-"+p.Release+".src.rpm"),
		header.String(header.PayloadFormat, "cpio"), header.String(header.PayloadCompressor, "zstd"),
		header.Strings(header.PayloadDigest, digest(payload)), header.Int32s(header.PayloadDigestAlgo, sha256Number),
		header.Int32s(header.FileDigestAlgo, sha256Number),
	}
	if p.Epoch != "" {
		epoch, err := strconv.ParseUint(p.Epoch, 10, 32)
		must(t, err)
		entries = append(entries, header.Int32s(header.Epoch, epoch))
	}
	provides := append([]string{p.Name + " = " + p.evr().String()}, p.Provides...)
	h, err := header.New(header.Immutable, slices.Concat(entries, fileEntries(t, p), scriptEntries(p.Scripts),
		depEntries(t, provides, header.ProvideName, header.ProvideFlags, header.ProvideVersion),
		depEntries(t, p.Requires, header.RequireName, header.RequireFlags, header.RequireVersion),
		depEntries(t, p.Conflicts, header.ConflictName, header.ConflictFlags, header.ConflictVersion),
		depEntries(t, p.Obsoletes, header.ObsoleteName, header.ObsoleteFlags, header.ObsoleteVersion))...)
	must(t, err)
	return h
}

func depEntries(t T, deps []string, name, flag, version header.Tag) []header.Entry {
	var names, versions []string
	var flags []uint64
	for _, text := range deps {
		d, err := rpm.ParseDep(text)
		must(t, err)
		names, flags, versions = append(names, d.Name), append(flags, uint64(d.Op)), append(versions, d.Version)
	}
	return []header.Entry{header.Strings(name, names...), header.Int32s(flag, flags...), header.Strings(version, versions...)}
}

func fileEntries(t T, p Package) []header.Entry {
	var paths, digests, links, owners, groups, caps []string
	var sizes, modes, flags, inodes []uint64
	for i, f := range p.Files {
		data, sum, flag := p.Files[p.inode(i)-1].content(t), "", uint64(0)
		if f.Mode.IsRegular() && !f.Ghost {
			sum = digest(data)
		}
		for bit, set := range map[uint64]bool{1: f.Config, 2: f.Doc, 64: f.Ghost} {
			if set {
				flag |= bit
			}
		}
		paths, digests, links = append(paths, f.Path), append(digests, sum), append(links, f.Link)
		owners, groups, caps = append(owners, f.Owner), append(groups, f.Group), append(caps, f.Caps)
		sizes, modes = append(sizes, uint64(len(data))), append(modes, f.unixMode())
		flags, inodes = append(flags, flag), append(inodes, uint64(p.inode(i)))
	}
	all := func(value uint64) []uint64 { return slices.Repeat([]uint64{value}, len(paths)) }
	return append(header.Paths(paths),
		header.Strings(header.FileDigests, digests...), header.Strings(header.FileLinks, links...),
		header.Strings(header.FileOwners, owners...), header.Strings(header.FileGroups, groups...),
		header.Strings(header.FileCaps, caps...), header.Int32s(header.FileSizes, sizes...),
		header.Int16s(header.FileModes, modes...), header.Int32s(header.FileFlags, flags...),
		header.Int32s(header.FileInodes, inodes...), header.Int32s(header.FileDevices, all(1)...),
		header.Int16s(header.FileRdevs, all(0)...), header.Int32s(header.FileMTimes, all(BuildTime)...))
}

var scriptTags = map[string][2]header.Tag{
	"pretrans": {header.PreTrans, header.PreTransProg}, "posttrans": {header.PostTrans, header.PostTransProg},
	"pre": {header.PreIn, header.PreInProg}, "post": {header.PostIn, header.PostInProg},
	"preun": {header.PreUn, header.PreUnProg}, "postun": {header.PostUn, header.PostUnProg},
}

// triggerTags are those of the scripts, programs, names, indexes and flags.
var triggerTags = map[string][5]header.Tag{
	"": {header.TriggerScripts, header.TriggerProg, header.TriggerName, header.TriggerIndex, header.TriggerFlags},
	"file": {header.FileTriggerScripts, header.FileTriggerProg,
		header.FileTriggerName, header.FileTriggerIndex, header.FileTriggerFlags},
	"transfile": {header.TransFileTriggerScripts, header.TransFileTriggerProg,
		header.TransFileTriggerName, header.TransFileTriggerIndex, header.TransFileTriggerFlags},
}

// scriptEntries takes at most one trigger of each family.
func scriptEntries(scripts map[string]string) []header.Entry {
	var entries []header.Entry
	for _, line := range slices.Sorted(maps.Keys(scripts)) {
		kind, target, _ := strings.Cut(line, " -- ")
		kind, program, _ := strings.Cut(kind, " -p ")
		program = cmp.Or(program, "/bin/sh")
		if family, event, ok := strings.Cut(kind, "trigger"); ok {
			tags := triggerTags[family]
			flags := map[string]uint64{"in": 1 << 16, "un": 1 << 17, "postun": 1 << 18, "prein": 1 << 25}
			entries = append(entries, header.Strings(tags[0], scripts[line]), header.Strings(tags[1], program),
				header.Strings(tags[2], target), header.Int32s(tags[3], 0), header.Int32s(tags[4], flags[event]))
			continue
		}
		entries = append(entries, header.String(scriptTags[kind][1], program))
		if scripts[line] != "" {
			entries = append(entries, header.String(scriptTags[kind][0], scripts[line]))
		}
	}
	return entries
}
