package upstreamtest

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Busy returns a rate limit in front of a server. It refuses the first request
// that limited accepts with 429 and Retry-After, and then every request until that pause is over.
func Busy(next http.Handler, seconds int, limited func(*http.Request) bool) http.Handler {
	var mu sync.Mutex
	var until time.Time
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if until.IsZero() && limited(r) {
			until = time.Now().Add(time.Duration(seconds) * time.Second)
		}
		left := time.Until(until)
		mu.Unlock()
		if left <= 0 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", strconv.Itoa(int(left/time.Second)+1))
		w.WriteHeader(http.StatusTooManyRequests)
	})
}
