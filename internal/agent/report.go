package agent

import (
	"context"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/supervisor"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

const (
	// mostOutput bounds the agent's memory: a report is copied several times on its way out.
	mostOutput = protocol.MaxReportOutput / 4
	// outputPace gathers the lines of a chatty task. Starts and results do not wait for it.
	outputPace = 50 * time.Millisecond
	// A report costs the server far more than an entry does. So after a report with several entries, news
	// gathers for a while.
	gatherPerEntry = 8 * time.Millisecond
	longestGather  = 80 * time.Millisecond
	// After a rejected report, such as one too large for a proxy, reports are halved for a while, down to one
	// attempt each, so that one bad entry cannot hold up the rest.
	smallReportsFor = time.Minute
	leastOutput     = 16 << 10
)

// reporter sends the ledger's news, one report at a time.
type reporter struct {
	ledger     *ledger
	server     *connection
	secret     string
	halvings   int
	rejectedAt time.Time
}

func newReporter(l *ledger, server *connection, secret string) *reporter {
	return &reporter{ledger: l, server: server, secret: secret}
}

func (r *reporter) run(ctx context.Context) {
	for delays := newBackoff(); ctx.Err() == nil; {
		if time.Since(r.rejectedAt) > smallReportsFor {
			r.halvings = 0
		}
		room := max(int64(mostOutput)>>r.halvings, leastOutput)
		began := time.Now()
		entries, left, more := r.ledger.due(max(protocol.MaxReportEntries>>r.halvings, 1), room)
		if len(entries)+len(left) > 0 {
			if err := r.send(ctx, entries, left); err != nil {
				r.failed(ctx, entries, err)
				pause(ctx, delays.NextBackOff())
				continue
			}
			delays.Reset()
		}
		if !more {
			r.awaitNews(ctx)
			r.gather(ctx, began.Add(min(time.Duration(len(entries)-1)*gatherPerEntry, longestGather)))
		}
	}
}

func (r *reporter) awaitNews(ctx context.Context) {
	paced := time.After(outputPace)
	select {
	case <-ctx.Done():
	case <-r.ledger.news:
	case <-r.ledger.output:
		select {
		case <-r.ledger.news:
		case <-paced:
		}
	}
}

// gather waits for more news, but not once half of the attempts have ended, as the host would run out of work.
func (r *reporter) gather(ctx context.Context, until time.Time) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for ctx.Err() == nil && !r.ledger.mostlyEnded() {
		select {
		case <-ctx.Done():
		case <-r.ledger.news:
		}
	}
}

func (r *reporter) send(ctx context.Context, entries []entry, left []protocol.Left) error {
	report := protocol.Report{Left: left, Reclaimed: r.ledger.reclaimNotice(), Attempts: make([]protocol.Progress, len(entries))}
	for i := range entries {
		entries[i].readOutput(ctx)
		report.Attempts[i] = entries[i].progress
	}
	report.SentAt = time.Now()
	acks, err := call[protocol.Acks](ctx, r.server, protocol.ReportPath, r.secret, report, 2*requestLimit)
	if err != nil {
		return err
	}
	if len(acks.Attempts) != len(entries) {
		err := errors.Errorf("the server acknowledged %d of a report's %d attempts", len(acks.Attempts), len(entries))
		r.server.lost(ctx, err)
		return err
	}
	for _, folder := range r.ledger.acknowledge(entries, acks.Attempts, len(left)) {
		// The record goes first: without the rest, it would look like an attempt that has yet to start.
		if err := os.Remove(folder.Path(attemptFile)); err == nil || os.IsNotExist(err) {
			grip.Warning(ctx, disk.RemoveTree(string(folder)))
		}
	}
	return nil
}

// failed leaves outages, and answers that concern the whole host, to the poll.
func (r *reporter) failed(ctx context.Context, entries []entry, err error) {
	if slices.Contains([]int{0, http.StatusUnauthorized, http.StatusGone, http.StatusUpgradeRequired}, Refusal(err)) {
		return
	}
	grip.WarningWhen(ctx, r.halvings == 0, "a report was rejected, so smaller ones follow: "+err.Error())
	r.halvings, r.rejectedAt = min(r.halvings+1, 16), time.Now()
	if len(entries) == 1 {
		r.ledger.mu.Lock()
		defer r.ledger.mu.Unlock()
		r.ledger.rest(entries[0].attempt)
	}
}

// readOutput gives up on a spool that cannot be read, rather than never reporting the result.
func (e *entry) readOutput(ctx context.Context) {
	if e.length == 0 {
		return
	}
	var err error
	if e.progress.Output, err = e.attempt.folder.ReadOutput(e.progress.Offset, e.length); err != nil && e.progress.Result != nil {
		grip.Warningf(ctx, "the output of task %s is lost: %v", e.progress.Task, err)
		e.progress.Result = supervisor.Ended(model.OutcomeHostError, "reading its output: "+err.Error())
	}
}
