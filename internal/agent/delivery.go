package agent

import (
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/agent/supervisor"
	"github.com/musterfleet/muster/internal/protocol"
)

// reportRetryDelay is how long an attempt is left out of reports after one of which the server stored nothing.
const reportRetryDelay = time.Second

// delivery is how much of an attempt the server has.
type delivery struct {
	offset      int64
	startKnown  bool
	refused     bool // the server takes no more output, only the result
	reportAfter time.Time
}

// entry is one attempt's part in a report.
type entry struct {
	attempt  *attempt
	progress protocol.Progress
	length   int64
}

// unreported returns the progress and the left groups that the server does not have yet, up to maxEntries entries and
// room bytes of output. It also reports whether those limits left anything out.
func (l *ledger) unreported(maxEntries int, room int64) (entries []entry, left []protocol.Left, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	left = slices.Clone(l.left[:min(len(l.left), maxEntries)])
	more = len(left) < len(l.left)
	// A map's order varies, so no attempt is always last in line.
	for _, a := range l.attempts {
		offset := min(a.offset, a.status.Output)
		if a.refused {
			offset = a.status.Output
		}
		unsent := a.status.Output - offset
		newlyStarted := !a.startKnown && !a.status.StartedAt.IsZero()
		if now.Before(a.reportAfter) || (unsent == 0 && !newlyStarted && !a.ended()) {
			continue
		}
		if len(entries)+len(left) == maxEntries || (unsent > 0 && room == 0) {
			more = true
			continue
		}
		next := entry{attempt: a, length: min(unsent, room), progress: protocol.Progress{Ref: a.Ref, StartedAt: a.status.StartedAt, Offset: offset}}
		if next.length == unsent {
			next.progress.Result = a.status.Result
		} else {
			more = true
		}
		room -= next.length
		entries = append(entries, next)
	}
	return entries, left, more
}

func (l *ledger) mostlyEnded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return 2*l.unfinished() <= len(l.attempts)
}

// acknowledge records the answer to a report, and returns the folders that are no longer needed.
func (l *ledger) acknowledge(entries []entry, acks []protocol.Ack, left int) (done []supervisor.Folder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left = l.left[left:]
	for i, ack := range acks {
		a, sent := entries[i].attempt, entries[i].progress
		if ack.Done && sent.Result != nil {
			delete(l.attempts, a.folder)
			l.finished.add(a.Ref)
			done = append(done, a.folder)
			continue
		}
		a.startKnown = a.startKnown || !sent.StartedAt.IsZero()
		a.offset, a.refused = max(ack.Offset, 0), ack.Refused != ""
		switch {
		case a.offset < sent.Offset && !a.refused:
			notify(l.outputReady) // the server has a gap
		case sent.Result != nil, entries[i].length > 0 && a.offset == sent.Offset:
			l.delayReport(a)
		}
	}
	return done
}

func (l *ledger) delayReport(a *attempt) {
	a.reportAfter = time.Now().Add(reportRetryDelay)
	time.AfterFunc(reportRetryDelay, func() { notify(l.stateChanged) })
}
