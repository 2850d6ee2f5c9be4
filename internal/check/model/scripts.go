package model

type scriptSet struct{}

func (n *Node) madeAtBoot(string) bool { return false }
