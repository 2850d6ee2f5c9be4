package kube

// shutdownFlags let an API server stop without a failed request.
//
// At SIGTERM it leaves the Service `kubernetes` and fails /readyz, but serves on for the delay, in which kube-proxy and
// load balancers turn away from it. It then ends its watches, for which it would otherwise wait a minute.
func (c *Cluster) shutdownFlags() map[string]string {
	flags := map[string]string{"shutdown-watch-termination-grace-period": "2s"}
	switch {
	case len(c.project.Masters) < 2: // there is no other to turn to
	case c.VIP:
		flags["shutdown-delay-duration"] = "3s"
	default: // a load balancer takes a few checks to notice
		flags["shutdown-delay-duration"] = "15s"
	}
	return flags
}
