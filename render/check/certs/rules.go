// Package certs checks a node's certificates, keys and kubeconfigs: each by
// itself, against the others, and against the programs that name them.
//
// What imgforge issued is not read again, unless something of the user's depends on it.
package certs

import (
	"cmp"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

// Rules are all of the package's rules.
var Rules = []model.Rule{
	checkKubernetes,
	checkUnitsAndFiles,
}

// survey is one look at a node's credentials.
type survey struct {
	*model.Node
	processes []*kubernetes.Process
}

func newSurvey(n *model.Node) *survey {
	s := &survey{Node: n}
	kubelet := kubernetes.KubeletOf(n)
	if kubelet != nil {
		s.processes = append(s.processes, kubelet.Process)
	}
	for _, pod := range kubernetes.StaticPods(n, kubelet) {
		s.processes = append(s.processes, pod.Processes...)
	}
	return s
}

func checkKubernetes(n *model.Node) {
	s := newSurvey(n)
	for _, p := range s.processes {
		s.checkProcess(p)
	}
	s.checkControlPlane()
}

func checkUnitsAndFiles(n *model.Node) {
	s, units := newSurvey(n), kubernetes.UnitProcesses(n)
	s.processes = append(s.processes, units...)
	for _, p := range units {
		s.checkProcess(p)
	}
	if slices.ContainsFunc(units, (*kubernetes.Process).IsComponent) {
		s.checkControlPlane()
	}
	s.checkFiles()
}

// item is a file or a field, as something uses it.
type item struct {
	name    string   // for messages
	subject string   // for waivers
	at      diag.Pos // of the user's part in it; zero if imgforge made both the item and its use
	issued  bool     // by imgforge
	file    *model.File
	load    func() *material // for what is not a file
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

// blame returns the first place of the user's among items. It is false if one
// is nil, or if all are imgforge's own.
func blame(items ...*item) (at diag.Pos, ok bool) {
	for _, i := range items {
		if i == nil {
			return at, false
		}
		at = cmp.Or(at, i.at)
	}
	return at, at != diag.Pos{}
}
