package logging

import (
	"maps"
	"sync"
	"time"
)

const (
	repeatInterval = 10 * time.Second
	// forgetAfter is how long the count of omitted repeats is kept, to be shown with the message's next copy.
	forgetAfter = time.Minute
)

// repeatLimiter lets one copy of a message through per repeatInterval.
type repeatLimiter struct {
	mu      sync.Mutex
	seen    map[string]repeat
	sweptAt time.Time
}

type repeat struct {
	loggedAt time.Time
	omitted  int
}

// allow reports whether to log a message and, if so, how many copies were
// omitted since it was last logged.
func (l *repeatLimiter) allow(identity string, now time.Time) (omitted int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[string]repeat{}
	}
	last, found := l.seen[identity]
	if found && now.Sub(last.loggedAt) < repeatInterval {
		last.omitted++
		l.seen[identity] = last
		return 0, false
	}
	l.seen[identity] = repeat{loggedAt: now}
	if now.Sub(l.sweptAt) > forgetAfter {
		l.sweptAt = now
		maps.DeleteFunc(l.seen, func(_ string, r repeat) bool { return now.Sub(r.loggedAt) > forgetAfter })
	}
	return last.omitted, true
}
