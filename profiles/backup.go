package profiles

import (
	"path"
	"regexp"
	"strconv"
	"time"

	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// EtcdFile is `kubernetes.etcd` as written.
type EtcdFile struct {
	ComponentFile `yaml:",inline"`
	Backup        BackupFile `yaml:"backup" doc:"The snapshots that each master takes by itself, or false for none."`
}

// BackupFile is `kubernetes.etcd.backup` as written.
type BackupFile struct {
	yamlfile.Switch
	Every Text             `yaml:"every" doc:"The time between two snapshots. Default: 6h."`
	Keep  yamlfile.At[int] `yaml:"keep" doc:"How many each master keeps, if there is room. Default: 28."`
	Path  Text             `yaml:"path" doc:"Their folder on the master. Default: /var/backups/etcd."`
	Then  Text             `yaml:"then" doc:"A program on the master that gets the path of each new one, to send it elsewhere."`
}

// Backup says how masters take snapshots of etcd.
type Backup struct {
	Every      time.Duration
	Keep       int
	Path, Then string
}

var dataFolder = syntax{regexp.MustCompile(`^/(var|srv|mnt)/[^\pC]+$`), 4096, "write a folder under /var, /srv or /mnt"}

func (l *loader) backup(f BackupFile) *Backup {
	if !f.On.Or(true) {
		return nil
	}
	b := &Backup{
		Every: l.lifetime(f.Every, 6*time.Hour), Keep: f.Keep.Or(28),
		Path: path.Clean(f.Path.Or("/var/backups/etcd")), Then: f.Then.Or("/usr/bin/true"),
	}
	if b.Every < time.Minute {
		l.errorf(f.Every.Pos, "bad-value", "write 1m or more", "%s is too short a time between snapshots", f.Every.Value)
	}
	if b.Keep < 1 {
		l.errorf(f.Keep.Pos, "bad-value", "to take none, write `backup: false`", "a master must keep at least one snapshot")
	}
	l.matches(Text{Value: b.Path, Pos: f.Path.Pos}, dataFolder, "folder for snapshots")
	l.matches(f.Then, absolutePath, "program")
	return b
}

// describe adds the values that etcd-backup.bu uses.
func (b *Backup) describe(set values.Set) {
	const prefix = "kubernetes.etcd.backup."
	set[prefix+"every"], set[prefix+"keep"] = strconv.Itoa(int(b.Every.Seconds()))+"s", strconv.Itoa(b.Keep)
	set[prefix+"path"], set[prefix+"then"] = b.Path, b.Then
}
