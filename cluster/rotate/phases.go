package rotate

import (
	"context"
	"fmt"

	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
)

const (
	ca           = secrets.Subject(secrets.CA)
	etcdCA       = secrets.Subject(secrets.EtcdCA)
	frontProxyCA = secrets.Subject(secrets.FrontProxyCA)
)

type step func(*Plan, context.Context) error

// phase is what one phase of one subject does.
type phase struct {
	does string
	// first comes before any node gets the phase.
	first []step
	// steps follow once every node has the phase.
	steps []step
	// gates must pass before the next phase begins. A rotation that pauses here does not ask them.
	gates []step
}

var phases = map[secrets.Subject]map[secrets.Phase]phase{
	ca: {
		secrets.Trust: {
			does:  "Have every node trust a new CA beside the old, and give each pool a new token.",
			steps: []step{(*Plan).awaitRootCA, (*Plan).awaitRequestAuthorities, (*Plan).proveAccepted},
		},
		secrets.Issue: {
			does:  "Sign users' and kubelets' requests with the new CA. Restart the pods that have the old one alone.",
			steps: []step{(*Plan).restartPods},
			gates: []step{(*Plan).checkPods, (*Plan).checkUnlistedNodes},
		},
		secrets.Switch: {
			does:  "Give the control plane and the kubelets new certificates. Kubeconfigs from before stop working.",
			steps: []step{(*Plan).renewKubelets},
		},
		secrets.Drop: {
			does: "Take the old CA and the old tokens away, and prove that the API servers and the kubelets refuse that CA.",
			steps: []step{(*Plan).revokeTokens, (*Plan).pruneRequestAuthorities, (*Plan).awaitRootCA,
				(*Plan).proveRefused, (*Plan).proveKubeletsRefuse},
		},
	},
	etcdCA: {
		secrets.Trust: {
			does:  "Have etcd and the API servers trust a new CA beside the old.",
			steps: []step{(*Plan).proveAccepted},
		},
		secrets.Switch: {does: "Give them certificates of the new CA."},
		secrets.Drop: {
			does:  "Take the old CA away, and prove that every member refuses it.",
			steps: []step{(*Plan).proveRefused},
		},
	},
	frontProxyCA: {
		secrets.Trust: {
			does:  "Have the API servers trust a new CA beside the old. Restart the pods that serve aggregated APIs.",
			steps: []step{(*Plan).awaitRequestAuthorities, (*Plan).proveAccepted, (*Plan).restartPods},
			gates: []step{(*Plan).checkPods},
		},
		secrets.Switch: {does: "Give the API servers certificates of the new CA."},
		secrets.Drop: {
			does:  "Take the old CA away, and prove that every API server refuses it.",
			steps: []step{(*Plan).pruneRequestAuthorities, (*Plan).proveRefused},
		},
	},
	secrets.ServiceAccount: {
		secrets.Trust: {
			does:  "Have the API servers accept a new key beside the old.",
			steps: []step{(*Plan).proveAccepted},
		},
		secrets.Switch: {
			does:  "Sign tokens with the new key. Replace the tokens in Secrets, and restart the pods that have one.",
			steps: []step{(*Plan).renewTokenSecrets, (*Plan).restartPods},
			gates: []step{(*Plan).checkPods},
		},
		secrets.Drop: {
			does:  "Take the old key away, and prove that every API server refuses its tokens.",
			steps: []step{(*Plan).proveRefused},
		},
	},
	secrets.Encryption: {
		secrets.Trust: {does: "Let the API servers read with a new key beside the old."},
		secrets.Switch: {
			does:  "Write with the new key, and rewrite every Secret.",
			steps: []step{(*Plan).rewriteSecrets},
		},
		secrets.Drop: {
			does: "Take the old key off the masters, and prove that no Secret has it. secrets/ keeps it for old snapshots.",
			// Much may have happened since an interrupted run, such as the reinstall of a master from an older config.
			first: []step{(*Plan).rewriteSecrets},
			steps: []step{(*Plan).proveRewritten},
		},
	},
}

// Steps describes the phases of this run.
func (p *Plan) Steps() []string {
	return lists.Map(p.Phases, func(name secrets.Phase) string {
		return fmt.Sprintf("%s: %s", name, phases[p.Subject][name].does)
	})
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// note says what the rotation will do to the cluster as it is now, so that the user knows before the first phase.
func (p *Plan) note(ctx context.Context) error {
	if len(p.masters) == 1 {
		p.notef("With one master, the API is down for some seconds in each phase. Pods keep running.")
	}
	if !p.restartsPodsAhead() {
		return nil
	}
	pods, err := p.findStalePods(ctx)
	if err != nil {
		return err
	}
	if len(pods.workloads) > 0 {
		p.notef("These restart, each by its own update strategy: %s.", some(lists.Map(pods.workloads, workload.title)))
	}
	if len(pods.others) > 0 {
		p.notef("imgforge cannot restart these pods, and stops until they have ended or you have: %s.", some(pods.others))
	}
	switch p.Subject {
	case ca:
		nodes, err := p.unlistedNodes(ctx)
		if len(nodes) > 0 {
			p.notef("cluster.yaml does not list these nodes, so the rotation stops after the phase issue until you have "+
				"replaced them: %s.", some(namesOf(nodes)))
		}
		return err
	case secrets.ServiceAccount:
		stale, err := p.staleTokenSecrets(ctx)
		if len(stale) > 0 {
			p.notef("The tokens in these Secrets are replaced, and their copies stop working at once: %s.", some(stale))
		}
		return err
	}
	return nil
}

// restartsPodsAhead reports whether the phase that restarts pods is still to come, or is the stored one.
func (p *Plan) restartsPodsAhead() bool {
	switch phase := p.rotation.Phase; p.Subject {
	case ca:
		return phase == secrets.Trust || phase == secrets.Issue
	case frontProxyCA:
		return phase == secrets.Trust
	case secrets.ServiceAccount:
		return phase != secrets.Drop
	}
	return false
}
