package profiles

import "time"

// The minors of Kubernetes that imgforge knows.
const (
	OldestMinor = 32
	NewestMinor = 38
)

// Release has the images' tags and the end of life of one minor version of Kubernetes.
type Release struct {
	// Etcd is a newer patch of the minor version of etcd that kubeadm chooses. kubeadm's own patch is too old: etcd allows the
	// upgrade to 3.6 only from 3.5.32, and the upgrade to 3.7 only from 3.6.11.
	Etcd string
	// CoreDNS and Pause are kubeadm's tags.
	CoreDNS, Pause string
	// EndOfLife is the day from which the minor gets no more fixes.
	EndOfLife time.Time
}

func date(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

var releases = map[int]Release{
	32: {"v3.5.33", "v1.11.3", "3.10", date(2026, time.February, 28)},
	33: {"v3.5.33", "v1.12.0", "3.10", date(2026, time.June, 28)},
	34: {"v3.6.14", "v1.12.1", "3.10.1", date(2026, time.October, 27)},
	35: {"v3.6.14", "v1.13.1", "3.10.1", date(2027, time.February, 28)},
	36: {"v3.6.14", "v1.14.2", "3.10.2", date(2027, time.June, 28)},
	37: {"v3.7.1", "v1.14.7", "3.10.2", date(2027, time.October, 28)},
	// kubeadm 1.38 has not been read, so these are the tags of 1.37. The date is 14 months after the release, like the others.
	38: {"v3.7.1", "v1.14.7", "3.10.2", date(2028, time.February, 28)},
}

// KnownMinor returns the version's minor, or the nearest one that imgforge knows.
func (v Version) KnownMinor() int { return min(max(v.Minor, OldestMinor), NewestMinor) }

// Release returns the Release of the version's KnownMinor.
func (v Version) Release() Release { return releases[v.KnownMinor()] }
