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
	// maxReportOutput bounds the agent's memory: a report is copied several times on its way out.
	maxReportOutput = protocol.MaxReportOutput / 4
	// outputDelay batches the output of a task that prints often. Starts and results do not wait for it.
	outputDelay = 50 * time.Millisecond
	// A report costs the server far more than an entry in it does. So after a report with several entries, the reporter
	// waits this long for each, to batch the next ones.
	batchDelayPerEntry = 8 * time.Millisecond
	maxBatchDelay      = 80 * time.Millisecond
	// After a rejected report, such as one too large for a proxy, reports are halved for a while, down to one
	// attempt each, so that one bad entry cannot hold up the rest.
	smallReportsFor = time.Minute
	minReportOutput = 16 << 10
)

// reporter sends starts, output and results to the server, one report at a time.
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
		room := max(int64(maxReportOutput)>>r.halvings, minReportOutput)
		began := time.Now()
		entries, left, more := r.ledger.unreported(max(protocol.MaxReportEntries>>r.halvings, 1), room)
		if len(entries)+len(left) > 0 {
			if err := r.send(ctx, entries, left); err != nil {
				r.failed(ctx, entries, err)
				pause(ctx, delays.NextBackOff())
				continue
			}
			delays.Reset()
		}
		if !more {
			r.awaitChange(ctx)
			r.awaitBatch(ctx, began.Add(min(time.Duration(len(entries)-1)*batchDelayPerEntry, maxBatchDelay)))
		}
	}
}

func (r *reporter) awaitChange(ctx context.Context) {
	paced := time.After(outputDelay)
	select {
	case <-ctx.Done():
	case <-r.ledger.stateChanged:
	case <-r.ledger.outputReady:
		select {
		case <-r.ledger.stateChanged:
		case <-paced:
		}
	}
}

// awaitBatch lets more changes collect. It stops once half of the attempts have ended, because the host gets new work
// only after it has reported their results.
func (r *reporter) awaitBatch(ctx context.Context, until time.Time) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for ctx.Err() == nil && !r.ledger.mostlyEnded() {
		select {
		case <-ctx.Done():
		case <-r.ledger.stateChanged:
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
	acks, err := call[protocol.Acks](ctx, r.server, protocol.ReportPath, r.secret, report, 2*requestTimeout)
	if err != nil {
		return err
	}
	if len(acks.Attempts) != len(entries) {
		err := errors.Errorf("the server acknowledged %d of a report's %d attempts", len(acks.Attempts), len(entries))
		r.server.markUnreachable(ctx, err)
		return err
	}
	for _, folder := range r.ledger.acknowledge(entries, acks.Attempts, len(left)) {
		// The record is removed first. Left alone in the folder, it would look like an attempt that has yet to start.
		if err := os.Remove(folder.Path(attemptFile)); err == nil || os.IsNotExist(err) {
			grip.Warning(ctx, disk.RemoveTree(string(folder)))
		}
	}
	return nil
}

// failed makes reports smaller after one was rejected. Outages, and refusals of the whole host, are handled by the
// poll.
func (r *reporter) failed(ctx context.Context, entries []entry, err error) {
	if slices.Contains([]int{0, http.StatusUnauthorized, http.StatusGone, http.StatusUpgradeRequired}, Refusal(err)) {
		return
	}
	grip.WarningWhen(ctx, r.halvings == 0, "a report was rejected, so smaller ones follow: "+err.Error())
	r.halvings, r.rejectedAt = min(r.halvings+1, 16), time.Now()
	if len(entries) == 1 {
		r.ledger.mu.Lock()
		defer r.ledger.mu.Unlock()
		r.ledger.delayReport(entries[0].attempt)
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
