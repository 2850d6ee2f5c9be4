// Package certs checks a node's certificates, keys and kubeconfigs: each by itself, against the others, and against the
// programs that name them. It reads the credentials that imgforge issued only where one of the user's depends on them.
//
// This package is for imgforge's own commands, and may change in any release.
package certs

import (
	"cmp"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

// Rules are all of the package's rules.
var Rules = []model.Rule{checkCredentials}

// checker checks one node's credentials.
type checker struct {
	*model.Node
	processes []*kubernetes.Process
}

func checkCredentials(n *model.Node) {
	s := &checker{Node: n}
	kubelet := kubernetes.KubeletOf(n)
	if kubelet != nil {
		s.processes = append(s.processes, kubelet.Process)
	}
	for _, pod := range kubernetes.StaticPods(n, kubelet) {
		s.processes = append(s.processes, pod.Processes...)
	}
	for _, p := range s.processes {
		s.checkProcess(p)
	}
	s.checkControlPlane()

	// The user's units come second, and are checked against the kubelet and the static pods too.
	units := kubernetes.UnitProcesses(n)
	s.processes = append(s.processes, units...)
	for _, p := range units {
		s.checkProcess(p)
	}
	if slices.ContainsFunc(units, (*kubernetes.Process).IsComponent) {
		s.checkControlPlane()
	}
	s.checkFiles()
}

// item is a file, or a field of a kubeconfig, that holds a certificate or a key.
type item struct {
	name    string   // for messages
	subject string   // for waivers
	at      diag.Pos // where the user wrote or named it; zero if imgforge did both
	issued  bool     // imgforge issued it
	file    *model.File
	load    func() *material // reads an item that is not a whole file
}

func fileItem(f *model.File) *item {
	i := &item{name: f.Path, subject: f.Path, issued: f.Generated, file: f}
	if !f.BuiltIn {
		i.at = f.Pos
	}
	return i
}

func (i *item) material() *material {
	if i.load != nil {
		return i.load()
	}
	return materialOf(i.file)
}

// userPlace returns the place of the first item that the user wrote or named. It returns false if there is nothing to
// check: an item is nil, or all of them are imgforge's own.
func userPlace(items ...*item) (at diag.Pos, ok bool) {
	for _, i := range items {
		if i == nil {
			return at, false
		}
		at = cmp.Or(at, i.at)
	}
	return at, at != diag.Pos{}
}
