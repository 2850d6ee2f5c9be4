package secrets

import (
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

// imgforge cannot tell a wrong clock from time that has passed, so it makes certificates that are valid in both cases. A
// certificate starts when its authority does, and its lifetime counts from no earlier than the lifetime of the one that it
// replaces.

// earliestClock is older than any release of imgforge. A clock that is behind it has not been set.
var earliestClock = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// issuedHeader says when a certificate's lifetime began. Format 1 lacks it; there the lifetime began at NotBefore plus
// backdate.
const issuedHeader = "Issued"

func checkClock(now time.Time) error {
	if now.Before(earliestClock) {
		return diag.Errorf(diag.Pos{}, "wrong-clock",
			"this machine's clock says %s, so no certificate that it signs would be valid", Date(now)).
			WithHint("set the clock").Err()
	}
	return nil
}

// validity is the time in which a certificate is valid.
type validity struct{ from, until time.Time }

// covering returns v, widened to include the validity of c.
func (v validity) covering(c *x509.Certificate) validity {
	if c.NotBefore.Before(v.from) {
		v.from = c.NotBefore
	}
	if c.NotAfter.After(v.until) {
		v.until = c.NotAfter
	}
	return v
}

// issuedAt returns when the lifetime of a stored certificate began.
func issuedAt(block *pem.Block, c *x509.Certificate) time.Time {
	issued, err := time.Parse(time.RFC3339, block.Headers[issuedHeader])
	if err != nil {
		return c.NotBefore.Add(backdate)
	}
	return issued
}

// A certificate or token is reissued in the last tenth of its life, but no earlier than this before
// its end, so that a config can still boot some time after it is rendered. A token gets less,
// because a running cluster does not know the new one at once.
const (
	certificateMargin = 7 * 24 * time.Hour
	tokenMargin       = 24 * time.Hour
)

// expiryReason says why a certificate or token has expired or is about to, or returns "" if it need not be reissued yet.
func (s *Store) expiryReason(issued, expires time.Time, margin time.Duration) string {
	switch left := expires.Sub(s.Now); {
	case left <= 0:
		return "it expired on " + Date(expires)
	case left < min(margin, expires.Sub(issued)/10):
		return "it was to expire on " + Date(expires)
	}
	return ""
}
