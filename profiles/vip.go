package profiles

// virtualRouter checks the settings that go with `vip: true`, and chooses the VRRP router ID.
func (l *loader) virtualRouter(k *Kubernetes) {
	id := &k.File.VirtualRouterID
	if !k.VIP {
		if id.IsSet() {
			l.warnf(id.Pos, "no-effect", "remove it, or set `vip: true`",
				"virtualRouterID does nothing without a virtual address")
		}
		return
	}
	// Masters with different IDs ignore each other, so the settled ID stays. Any ID works, so the user gets no notice.
	vip, _ := parseAddr(k.Endpoint.Host)
	k.RouterID = int(max(vip.As16()[15], 1))
	keep(id, l.settled.VirtualRouterID, k.RouterID)
	if id.IsSet() {
		k.RouterID = l.between(*id, 1, 255, "virtual router ID")
	}
	flag := k.File.APIServer.ExtraArgs["bind-address"]
	bound, isAddr := parseAddr(flag.Value)
	if isAddr && !bound.IsUnspecified() {
		l.topologyErrorf(flag.Pos, "endpoint", "remove the flag, or use a load balancer in place of `vip: true`",
			"with `vip: true` the API server must listen on the virtual address and on loopback, not only on %s", bound)
	}
}
