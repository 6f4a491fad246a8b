package fleettest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/audit"
	"github.com/musterfleet/muster/model"
)

// Work has each running host finish its tasks and teardowns with success, and then dispatches. It returns how many
// tasks that assigned.
func Work(ctx context.Context, f *Fleet) (int, error) {
	hosts, err := f.DB.Hosts.List(ctx, model.Filter{State: string(model.HostRunning), Limit: 1000})
	if err != nil {
		return 0, err
	}
	for _, h := range hosts.Items {
		report := protocol.Report{SentAt: time.Now()}
		for _, a := range h.Work {
			result := &protocol.Result{Outcome: model.OutcomeExited, ExitCode: new(0), EndedAt: report.SentAt}
			report.Attempts = append(report.Attempts, protocol.Progress{Ref: protocol.Ref{Task: a.Task, Attempt: a.Attempt}, StartedAt: report.SentAt, Result: result})
		}
		for _, g := range h.Groups {
			report.Left = append(report.Left, protocol.Left{Group: g.ID})
		}
		if _, err := f.Agents.Report(ctx, h.ID, report); err != nil {
			return 0, err
		}
	}
	return f.Dispatcher.Round(ctx)
}

// Audit checks the whole database, as muster check does.
func Audit(t testing.TB, s *store.Store) (all model.Audit) {
	t.Helper()
	for more := true; more; more = all.Next != "" {
		part, err := audit.Part(t.Context(), s, all.Next)
		require.NoError(t, err)
		all = model.Audit{Breaches: append(all.Breaches, part.Breaches...), Tasks: all.Tasks + part.Tasks, Hosts: all.Hosts + part.Hosts, Next: part.Next}
	}
	return all
}
