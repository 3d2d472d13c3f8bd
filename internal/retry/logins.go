package retry

import (
	"sync"
	"time"
)

// loginGrace is how long refused logins are retried on the spot, before the caller hears of them.
const loginGrace = 5 * time.Second

// Logins tells wrong credentials from a server that refuses good ones for a while, as it does above a rate limit,
// during a rotation, or while its identity provider is down. Credentials that have worked once count as good.
// The zero value is ready to use, and safe for concurrent use.
type Logins struct {
	mu     sync.Mutex
	worked bool
	// first and last are the times of the refusals since the last accepted login.
	first, last time.Time
}

// Accepted notes a login that has worked.
func (l *Logins) Accepted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.worked, l.first = true, time.Time{}
}

// Worked reports whether any login has worked. A refusal is then a transient error.
func (l *Logins) Worked() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.worked
}

// Refused notes a refusal, and reports whether to try again on the spot. With blameless set, the server has said that
// the credentials are not the cause, and so even a first login is retried.
func (l *Logins) Refused(blameless bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.first.IsZero() || now.Sub(l.last) > time.Minute {
		l.first = now
	}
	l.last = now
	return (l.worked || blameless) && now.Sub(l.first) < loginGrace
}
