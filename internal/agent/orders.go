package agent

import (
	"context"
	"os"
	"time"

	"github.com/mongodb/grip"

	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/supervisor"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// obey follows a poll's answer, and reports whether any of it was new.
func (l *ledger) obey(ctx context.Context, orders protocol.Orders) (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, leave := range orders.Leave {
		news = l.leave(ctx, leave.Group) || news
	}
	// Teardowns go before the tasks that came with their order, and a task that comes with its Stop never runs.
	l.startTeardowns(ctx)
	for _, stop := range orders.Stop {
		news = l.stop(ctx, stop) || news
	}
	for _, remap := range orders.Remap {
		news = l.remap(ctx, remap) || news
	}
	// Pins go first, so that no task starts on a CPU that it must leave at once.
	for _, start := range orders.Start {
		news = len(start.Zones) > 0 && l.accept(ctx, start) || news
	}
	l.advance(ctx)
	for _, start := range orders.Start {
		news = l.accept(ctx, start) || news
		l.advance(ctx)
	}
	for _, ref := range orders.Missing {
		news = l.holdEnded(ref, model.OutcomeLost, "its host's agent has no record of it") || news
	}
	return news
}

func (l *ledger) accept(ctx context.Context, start protocol.Start) bool {
	name := attemptName(start.Ref)
	folder := l.runFolder(name)
	switch {
	case l.attempts[folder] != nil:
		return false
	case l.finished.has(start.Ref):
		// The order is stale, or the database has been restored. The server ignores this in the first case.
		return l.holdEnded(start.Ref, model.OutcomeLost, "it has already run on this host, and its result is gone")
	case len(start.Command) == 0:
		return l.holdEnded(start.Ref, model.OutcomeHostError, "its order has no command")
	}
	a := &attempt{folder: folder, attemptRecord: attemptRecord{Start: start, Dir: l.workplace.folder(name), ReceivedAt: time.Now()}}
	err := os.Mkdir(string(folder), 0o700)
	if err == nil {
		err = disk.Write(folder.Path(attemptFile), a.attemptRecord)
	}
	if err != nil {
		return l.holdEnded(start.Ref, model.OutcomeHostError, "recording it on the host: "+err.Error())
	}
	a.params, l.cores.stale = readParams(ctx, a), l.cores.stale || a.pinned()
	l.attempts[folder] = a
	l.waiting = append(l.waiting, a)
	return true
}

// holdEnded has an attempt reported as ended without running it, unless the ledger knows better.
func (l *ledger) holdEnded(ref protocol.Ref, outcome model.Outcome, reason string) bool {
	folder := l.runFolder(attemptName(ref))
	if l.attempts[folder] != nil {
		return false
	}
	a := &attempt{folder: folder, status: supervisor.Status{Result: supervisor.Ended(outcome, reason)}}
	a.Ref = ref
	l.attempts[folder] = a
	wake(l.news)
	return true
}

func (l *ledger) stop(ctx context.Context, stop protocol.Stop) bool {
	a := l.attempts[l.runFolder(attemptName(stop.Ref))]
	switch {
	case a == nil:
		return l.holdEnded(stop.Ref, model.OutcomeStopped, stop.Reason)
	case a.stopping || a.ended():
		return false
	case l.settle(ctx, func(waiting *attempt) bool { return waiting == a }, model.OutcomeStopped, stop.Reason):
	default:
		if err := l.runner.Stop(a.folder, stop.Reason); err != nil {
			grip.Debugf(ctx, "task %s cannot be stopped yet: %v", a.Task, err) // the server repeats the order
			return false
		}
	}
	a.stopping = true
	return true
}

// stopAll stops every attempt, and waits for them for as long as their grace.
func (l *ledger) stopAll(ctx context.Context, reason string) {
	var grace time.Duration
	l.mu.Lock()
	for _, a := range l.attempts {
		l.stop(ctx, protocol.Stop{Ref: a.Ref, Reason: reason})
		grace = max(grace, a.KillGrace.Std())
	}
	l.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, grace+time.Second)
	defer cancel()
	for ctx.Err() == nil && l.idleFor() == 0 {
		pause(ctx, 10*time.Millisecond)
	}
}

// recent remembers at least the last recentLimit attempts that were added.
type recent struct{ newer, older map[protocol.Ref]bool }

const recentLimit = 4096

func (r *recent) add(ref protocol.Ref) {
	if r.newer == nil || len(r.newer) >= recentLimit {
		r.newer, r.older = map[protocol.Ref]bool{}, r.newer
	}
	r.newer[ref] = true
}

func (r *recent) has(ref protocol.Ref) bool { return r.newer[ref] || r.older[ref] }
