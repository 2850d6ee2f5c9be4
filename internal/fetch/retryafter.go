package fetch

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/imgforge/imgforge/internal/interrupt"
)

// maxRetryAfter is the longest that a server may make us wait before one more try.
const maxRetryAfter = time.Minute

// pauses holds, by host, the time before which a server has asked not to be
// called. All requests to it wait, as a rate limit counts them together.
type pauses struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// longPauseError is a Retry-After that is over maxRetryAfter.
type longPauseError struct {
	status int
	pause  time.Duration
}

func (e longPauseError) Error() string {
	return fmt.Sprintf("%v: the server asks for a pause of %s, and imgforge waits %s at most; try again later",
		StatusError(e.status), e.pause.Round(time.Second), maxRetryAfter)
}

// wait returns once host may be called.
func (p *pauses) wait(ctx context.Context, host string) error {
	p.mu.Lock()
	pause := time.Until(p.until[host])
	p.mu.Unlock()
	interrupt.Sleep(ctx, pause)
	return ctx.Err()
}

// record keeps the pause that a response from host asks for. It fails if the pause is too long.
func (p *pauses) record(host string, response *http.Response) error {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return nil
	}
	pause := retryAfter(response.Header)
	if pause > maxRetryAfter {
		return longPauseError{response.StatusCode, pause}
	}
	until := time.Now().Add(pause)
	p.mu.Lock()
	defer p.mu.Unlock()
	if until.After(p.until[host]) {
		p.until[host] = until
	}
	return nil
}

// retryAfter reads a number of seconds or a date. A date is counted from the
// server's Date header, as this machine's clock may differ.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return then.Sub(now)
}
