// Package certs finds the certificates and tokens that need attention.
//
// This package is for imgforge's own commands, and may change in any release.
package certs

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/expiry"
)

const day = 24 * time.Hour

// Findings are what is wrong with a project's credentials, file by file.
type Findings []finding

// finding is about one credential, which stands for its file.
type finding struct {
	diag.Finding
	credential expiry.Expiry
	state      string // "due", "expired" or "not valid yet"
}

// Due returns a finding for each file that holds a credential which is not valid yet, or expires within the given time.
// The finding names the credential that expires first. Bootstrap tokens are short-lived, so they have a time of their own.
func Due(all []expiry.Expiry, now time.Time, within, tokensWithin time.Duration) (findings Findings) {
	var files []string
	due, early := map[string][]expiry.Expiry{}, map[string]bool{}
	for _, e := range all {
		if !e.Unused && now.Before(e.NotBefore) && !early[e.File] {
			early[e.File] = true
			findings = append(findings, finding{notValidYet(e, now), e, "not valid yet"})
		}
		window := within
		if e.Token {
			window = tokensWithin
		}
		if !e.Unused && !e.SelfRenewed && !e.Expires.After(now.Add(window)) {
			due[e.File] = append(due[e.File], e)
			if len(due[e.File]) == 1 {
				files = append(files, e.File)
			}
		}
	}
	for _, file := range files {
		e := slices.MinFunc(due[file], func(a, b expiry.Expiry) int { return a.Expires.Compare(b.Expires) })
		what, hint := describe(e)
		state, message := "expired", fmt.Sprintf("%s expired on %s", what, secrets.Date(e.Expires))
		if e.Expires.After(now) {
			state = "due"
			message = fmt.Sprintf("%s expires on %s, in %s", what, secrets.Date(e.Expires), TimeLeft(e.Expires.Sub(now)))
		}
		if more := len(due[file]) - 1; more > 0 {
			message += fmt.Sprintf("; %d more of its certificates are due", more)
		}
		f := diag.Errorf(diag.Pos{File: file}, "expiring", "%s", message).WithHint("%s", hint)
		if e.Kind != secrets.KindUser {
			f.Node = e.Holder
		}
		findings = append(findings, finding{f, e, state})
	}
	return findings
}

// ByFile returns every finding.
func (all Findings) ByFile() diag.List {
	return lists.Map(all, func(f finding) diag.Finding { return f.Finding })
}

// Grouped returns one finding for all the credentials of a kind that are in the same state. It is about the one that expires
// first, and names the others.
func (all Findings) Grouped() (grouped diag.List) {
	left := slices.Clone(all)
	slices.SortStableFunc(left, func(a, b finding) int { return a.credential.Expires.Compare(b.credential.Expires) })
	for len(left) > 0 {
		first := left[0]
		isAlike := func(f finding) bool { return f.credential.Kind == first.credential.Kind && f.state == first.state }
		if others := lists.Filter(left[1:], isAlike); len(others) > 0 {
			names := lists.Ranges(lists.Map(others, finding.shortName))
			first.Message += "; also " + first.state + ": " + strings.Join(names, ", ")
			first.Hint = strings.Replace(first.Hint, "`"+first.credential.Command+"`", commandForAll(first.credential), 1)
		}
		grouped.Add(first.Finding)
		left = slices.DeleteFunc(left, isAlike)
	}
	return grouped
}

func (f finding) shortName() string {
	switch e := f.credential; e.Kind {
	case secrets.KindAuthority:
		return e.Name
	case expiry.KindMedium:
		return filepath.Base(e.File)
	default:
		return e.Holder
	}
}

// commandForAll returns what renews every credential of e's kind.
func commandForAll(e expiry.Expiry) string {
	switch e.Kind {
	case secrets.KindAuthority:
		return "`" + e.Command + "`"
	case secrets.KindNode, secrets.KindUser, secrets.KindToken:
		return "`imgforge certs renew`"
	case expiry.KindMedium:
		return "`" + e.Command + "`, and likewise for the others"
	}
	return "`imgforge render`"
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
