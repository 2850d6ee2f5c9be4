// Package certs finds the certificates and tokens that need attention.
//
// This package is for imgforge's own commands, and may change in any release.
package certs

import (
	"fmt"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/expiry"
)

const day = 24 * time.Hour

// Due returns a finding for each file that holds a credential which is not valid yet, or expires within the given time.
// The finding names the credential that expires first. Bootstrap tokens are short-lived, so they have a time of their own.
func Due(all []expiry.Expiry, now time.Time, within, tokensWithin time.Duration) (findings diag.List) {
	var files []string
	due, early := map[string][]expiry.Expiry{}, map[string]bool{}
	for _, e := range all {
		if !e.Unused && now.Before(e.NotBefore) && !early[e.File] {
			early[e.File] = true
			findings.Add(notValidYet(e, now))
		}
		window := within
		if e.Token {
			window = tokensWithin
		}
		if !e.Unused && !e.Expires.After(now.Add(window)) {
			due[e.File] = append(due[e.File], e)
			if len(due[e.File]) == 1 {
				files = append(files, e.File)
			}
		}
	}
	for _, file := range files {
		e := slices.MinFunc(due[file], func(a, b expiry.Expiry) int { return a.Expires.Compare(b.Expires) })
		what, hint := describe(e)
		message := fmt.Sprintf("%s expired on %s", what, secrets.Date(e.Expires))
		if e.Expires.After(now) {
			message = fmt.Sprintf("%s expires on %s, in %s", what, secrets.Date(e.Expires), TimeLeft(e.Expires.Sub(now)))
		}
		if more := len(due[file]) - 1; more > 0 {
			message += fmt.Sprintf("; %d more of its certificates are due", more)
		}
		finding := diag.Errorf(diag.Pos{File: file}, "expiring", "%s", message).WithHint("%s", hint)
		if e.Kind != secrets.KindUser {
			finding.Node = e.Holder
		}
		findings.Add(finding)
	}
	return findings
}

func notValidYet(e expiry.Expiry, now time.Time) diag.Finding {
	what, hint := describe(e)
	message := "%s is not valid before %s"
	if e.Kind == secrets.KindToken { // a token has no start date, but this one lasts longer than pki.tokenLifetime
		message, hint = "%s was made after %s", "run `"+e.Command+"`, then `imgforge apply`"
	}
	return diag.Errorf(diag.Pos{File: e.File}, "wrong-clock", message, what, secrets.Date(e.NotBefore)).
		WithHint("this machine's clock says %s; if that is right: %s", secrets.Date(now), hint)
}

func describe(e expiry.Expiry) (what, hint string) {
	hint = "run `" + e.Command + "`"
	switch e.Kind {
	case secrets.KindAuthority:
		return "the authority " + e.Name, hint + ", then `imgforge apply`"
	case secrets.KindNode:
		return fmt.Sprintf("the %s certificate of %s", e.Name, e.Holder), hint + ", then `imgforge apply`"
	case secrets.KindUser:
		return "the certificate of the user " + e.Holder, hint + ", then `imgforge kubeconfig`"
	case secrets.KindToken:
		return "the bootstrap token of the role " + e.Holder, hint +
			"; if it is new, give tokens a shorter time with --tokens-within"
	case expiry.KindMedium:
		return fmt.Sprintf("a credential in this %s medium of %s", e.Name, e.Holder), "once the store's are renewed, " +
			hint + "; or delete it with its .medium.json"
	}
	return "a credential in this config of " + e.Holder, "once the store's are renewed, " + hint
}

// TimeLeft returns a duration in whole days, hours or minutes, rounded down.
func TimeLeft(d time.Duration) string {
	switch {
	case d <= 0:
		return "expired"
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dm", d/time.Minute)
}
