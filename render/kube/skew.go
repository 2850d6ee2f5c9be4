package kube

import (
	"fmt"
	"regexp"
	"strconv"
)

// StepError says why a running cluster cannot go from one version to another in one upgrade.
type StepError struct {
	Cause, Remedy string
}

func (e *StepError) Error() string { return e.Cause + "; " + e.Remedy }

// release is a version of Kubernetes or etcd.
type release struct{ major, minor, patch int }

func (r release) String() string { return fmt.Sprintf("%d.%d.%d", r.major, r.minor, r.patch) }

// series returns the version without its patch, such as 1.34.
func (r release) series() string { return fmt.Sprintf("%d.%d", r.major, r.minor) }

// next returns the first release of the following minor.
func (r release) next() release { return release{r.major, r.minor + 1, 0} }

var releasePattern = regexp.MustCompile(`^v?(\d{1,6})\.(\d{1,6})\.(\d{1,6})([-+].+)?$`)

// parseStep reads the two versions of a program, which must have the same major.
func parseStep(program, from, to string) (before, after release, err error) {
	var releases [2]release
	for i, version := range []string{from, to} {
		found := releasePattern.FindStringSubmatch(version)
		if found == nil {
			return before, after, fmt.Errorf("%q is not a version of %s; write it as MAJOR.MINOR.PATCH", version, program)
		}
		// The pattern has matched short runs of digits.
		releases[i].major, _ = strconv.Atoi(found[1])
		releases[i].minor, _ = strconv.Atoi(found[2])
		releases[i].patch, _ = strconv.Atoi(found[3])
	}
	before, after = releases[0], releases[1]
	if before.major != after.major {
		err = &StepError{fmt.Sprintf("%s %s to %s changes the major version", program, before, after),
			fmt.Sprintf("stay with %s %d", program, before.major)}
	}
	return before, after, err
}

// CheckKubernetesStep returns a *StepError if the step skips a minor, or goes back to an earlier one. Any patch of the same
// minor is allowed. A version may start with v, and have a suffix such as -0. One that cannot be read is another error.
func CheckKubernetesStep(from, to string) error {
	before, after, err := parseStep("Kubernetes", from, to)
	switch {
	case err != nil:
		return err
	case after.minor < before.minor:
		return &StepError{fmt.Sprintf("Kubernetes %s to %s is a downgrade, which Kubernetes does not support", before, after),
			fmt.Sprintf("set kubernetes.version to a release of %s or %s", before.series(), before.next().series())}
	case after.minor > before.minor+1:
		return &StepError{fmt.Sprintf("Kubernetes %s to %s skips %s", before, after, skipped(before, after)),
			fmt.Sprintf("set kubernetes.version to a release of %s and upgrade to that first, one minor at a time",
				before.next().series())}
	}
	return nil
}

// skipped names the minors between two releases.
func skipped(before, after release) string {
	first, last := before.next(), release{after.major, after.minor - 1, 0}
	if first == last {
		return first.series()
	}
	return first.series() + " to " + last.series()
}

// etcdSteppingStones are the earliest patches from which etcd's upgrade guides allow the step to the next minor.
var etcdSteppingStones = map[string]release{"3.5": {3, 5, 32}, "3.6": {3, 6, 11}}

// CheckEtcdStep is CheckKubernetesStep for etcd, which also forbids leaving a minor from too early a patch.
func CheckEtcdStep(from, to string) error {
	before, after, err := parseStep("etcd", from, to)
	stone := etcdSteppingStones[before.series()]
	switch {
	case err != nil:
		return err
	case after.minor < before.minor:
		return &StepError{fmt.Sprintf("etcd %s to %s is a downgrade, and %s cannot read the data of %s",
			before, after, after.series(), before.series()),
			fmt.Sprintf("set kubernetes.images.etcd to an image of etcd %s", before.series())}
	case after.minor > before.minor && before.patch < stone.patch:
		return &StepError{fmt.Sprintf("etcd %s to %s is not allowed, as etcd goes to %s only from %s or later",
			before, after, before.next().series(), stone),
			fmt.Sprintf("set kubernetes.images.etcd to an image of etcd %s or a later %s, and upgrade to that first",
				stone, stone.series())}
	case after.minor > before.minor+1:
		return &StepError{fmt.Sprintf("etcd %s to %s skips %s", before, after, skipped(before, after)),
			fmt.Sprintf("set kubernetes.images.etcd to an image of the latest etcd %s, and upgrade to that first",
				before.next().series())}
	}
	return nil
}

var tagOfImage = regexp.MustCompile(`:([^:/@]+)(@.*)?$`)

// VersionOfImage returns the tag of an image if that is a version, such as v3.6.14 or 3.5.21-0, and otherwise "".
func VersionOfImage(image string) string {
	found := tagOfImage.FindStringSubmatch(image)
	if found == nil || !releasePattern.MatchString(found[1]) {
		return ""
	}
	return found[1]
}
