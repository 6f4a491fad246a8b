package agent

import (
	"context"
	"time"

	"github.com/mongodb/grip"
)

const (
	// failuresBeforeSplit is how many reports in a row must fail, while polls succeed, for their entries to be set apart.
	failuresBeforeSplit = 3
	firstRetryDelay     = 250 * time.Millisecond
	maxRetryDelay       = 8 * time.Second
)

// retries is the state of an entry that the server has failed to store. Such an entry is set apart: a second reporter
// sends it in reports of its own, so that it holds up no other, however long the server takes to fail.
type retries struct {
	failures    int
	logged      bool
	reportAfter time.Time
}

func (r *retries) apart() bool { return r.failures > 0 }

// setApart has an entry sent again after a delay that doubles with each failure.
func (l *ledger) setApart(ctx context.Context, r *retries, subject, cause string) {
	if !r.logged {
		grip.Warningf(ctx, "the server could not store the report of %s, so the agent keeps it and tries again: %s", subject, cause)
	}
	l.delayReport(r, min(firstRetryDelay<<min(r.failures, 8), maxRetryDelay))
	r.failures, r.logged = r.failures+1, true
}

// split sets apart all the entries of a report that has failed as a whole.
func (l *ledger) split(ctx context.Context, b batch, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	each := func(r *retries, subject string) {
		if b.size() == 1 {
			l.setApart(ctx, r, subject, cause.Error())
		} else {
			r.failures = 1 // most are sound, so they go at once
		}
	}
	for _, e := range b.entries {
		each(&e.attempt.retries, "task "+e.progress.Task)
	}
	for _, left := range b.left {
		each(&left.retries, "leaving group "+left.Group)
	}
	notify(l.retryDue)
}

func (l *ledger) delayReport(r *retries, delay time.Duration) {
	r.reportAfter = time.Now().Add(delay)
	time.AfterFunc(delay, func() {
		notify(l.stateChanged)
		notify(l.retryDue)
	})
}

// nextRetry returns, of the entries that are set apart, the one that has been due for longest, if any is.
func (l *ledger) nextRetry(room int64) (b batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	earliest := time.Now()
	for _, a := range l.attempts {
		if a.apart() && !a.reportAfter.After(earliest) {
			b, earliest = batch{entries: []entry{a.nextEntry(room)}}, a.reportAfter
		}
	}
	for _, left := range l.left {
		if left.apart() && !left.reportAfter.After(earliest) {
			b, earliest = batch{left: []*departure{left}}, left.reportAfter
		}
	}
	return b
}

// runRetries sends the entries that are set apart, one at a time.
func (r *reporter) runRetries(ctx context.Context) {
	for delays := newBackoff(); ctx.Err() == nil; {
		_, room := r.limits()
		b := r.ledger.nextRetry(room)
		if b.size() == 0 {
			select {
			case <-ctx.Done():
			case <-r.ledger.retryDue:
			}
			continue
		}
		pollsSucceed := r.server.outage() == 0
		switch err := r.send(ctx, b); {
		case err == nil:
			delays.Reset()
		case pollsSucceed && ctx.Err() == nil:
			r.shrinkIfRejected(ctx, err)
			r.ledger.split(ctx, b, err)
			pause(ctx, minBackoff)
		default: // an outage is not the entry's fault
			pause(ctx, delays.NextBackOff())
		}
	}
}
