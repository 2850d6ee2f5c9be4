package kube

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
)

// While an authority is rotated, its .crt on a node is a bundle of two certificates. The first is the one of the .key beside
// it, which is the one that kubeadm and openssl take.

const (
	// RotationsFile counts, for each subject that has been rotated, the phases that the node has been given.
	RotationsFile = "/etc/imgforge/rotations"

	// The controller manager exits if it is to sign with a bundle, so it has this pair while ca.crt is one.
	signerCertificate = pkiDir + "/signer.crt"
	signerKey         = pkiDir + "/signer.key"
)

// Concerns reports whether a rotation changes a node.
func Concerns(subject secrets.Subject, n *profiles.Node) bool {
	return n.Role.Master || n.Role.Kubernetes && subject == secrets.Subject(secrets.CA)
}

// Rotates reports whether a phase of a rotation may change the node's file at path.
func Rotates(path string) bool {
	return FromStore(path) || path == ObjectIndex || path == ManifestDir+"/"+controllerManager+".yaml"
}

func (s Secrets) trustsTwoCAs() bool { return len(s.Accepted(secrets.Subject(secrets.CA))) > 1 }

func rotationFiles(n *profiles.Node, s Secrets) (files []ignition.File) {
	counts := rotationsText(func(subject secrets.Subject) int {
		if !Concerns(subject, n) {
			return 0
		}
		return s.Rotations.History[subject].Steps
	})
	if counts != "" {
		files = append(files, file(RotationsFile, 0o644, counts, "keeps apply from undoing a rotation"))
	}
	if issuer := s.Issuer(); n.Role.Master && s.trustsTwoCAs() {
		files = append(files, file(signerCertificate, 0o644, issuer.Public, "the authority that signs kubelets' requests"),
			file(signerKey, 0o600, issuer.Private, "key of the authority that signs kubelets' requests"))
	}
	return files
}

// rotationsText returns the text of RotationsFile, or "" if there has been no rotation.
func rotationsText(stepsOf func(secrets.Subject) int) string {
	var counts strings.Builder
	for _, subject := range secrets.Subjects {
		if steps := stepsOf(subject); steps > 0 {
			fmt.Fprintln(&counts, subject, steps)
		}
	}
	if counts.Len() == 0 {
		return ""
	}
	return "imgforge-rotations 1\n" + counts.String()
}

// WithRotationOf returns a text of RotationsFile, with the count that another text has for one subject.
func WithRotationOf(changed secrets.Subject, text, other string) string {
	return rotationsText(func(subject secrets.Subject) int {
		if subject == changed {
			return stepsIn(other, subject)
		}
		return stepsIn(text, subject)
	})
}

// CompareRotations compares two texts of RotationsFile, either of which may be empty. The result is -1 if next lacks a phase
// that former has, and otherwise 1 if it has more.
func CompareRotations(former, next string) (order int) {
	for _, subject := range secrets.Subjects {
		switch had, has := stepsIn(former, subject), stepsIn(next, subject); {
		case has < had:
			return -1
		case has > had:
			order = 1
		}
	}
	return order
}

func stepsIn(text string, subject secrets.Subject) (steps int) {
	for line := range strings.Lines(text) {
		if count, found := strings.CutPrefix(line, string(subject)+" "); found {
			steps, _ = strconv.Atoi(strings.TrimSpace(count)) // a damaged line counts as none
		}
	}
	return steps
}
