package units

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

// goingCheck is how soon the provider is asked again about machines that are on their way out.
const goingCheck = 5 * time.Second

// terminate has the provider end a pool's decommissioned hosts. Each stays billed until the provider says it is gone.
func (u *Units) terminate(ctx context.Context, request queue.Request) (model.JobResult, error) {
	pool, hosts, err := u.hostsIn(ctx, request.Pool, model.HostDecommissioned)
	if err != nil {
		return model.JobResult{}, err
	}
	// Not the cached settings: a pause must hold at once.
	settings, err := u.fleet.Store().Settings(ctx)
	if err != nil {
		return model.JobResult{}, err
	}
	if settings.Paused && !request.DryRun {
		return model.JobResult{Summary: pausedSummary}, nil
	}

	var result model.JobResult
	var ready []record.Host
	var waiting []model.Decision
	for _, h := range hosts {
		if until := teardownEnds(&h); time.Now().Before(until) {
			waiting = append(waiting, model.Decision{Action: "wait", Subject: h.ID, Reason: "it is tearing down a task group"})
			runAgainBy(&result, until)
		} else {
			ready = append(ready, h)
		}
	}

	var failures failures
	for batch := range slices.Chunk(ready, providerBatch) {
		if request.DryRun {
			result.Decisions = append(result.Decisions, hostDecisions("terminate", batch)...)
		} else if err := u.terminateBatch(ctx, pool, batch, &result, &failures); err != nil {
			return result, err
		}
	}
	result.Summary = summary(request, "ended", "end", "%d of %d decommissioned hosts", len(result.Decisions), len(hosts))
	result.Decisions = append(result.Decisions, waiting...)
	return u.withFailures(ctx, request, result, failures)
}

func (u *Units) terminateBatch(ctx context.Context, pool *model.Pool, hosts []record.Host, result *model.JobResult, failures *failures) error {
	provider, err := u.provider(ctx, pool)
	if err != nil {
		return err
	}
	machines := make([]cloud.Machine, len(hosts))
	for i, h := range hosts {
		machines[i] = cloud.Machine{ID: h.MachineID, Host: h.ID, Size: h.Size}
	}
	var gone []record.Host
	asked := time.Now()
	for i, outcome := range provider.Terminate(ctx, machines) {
		failures.add(hosts[i].ID, outcome.Err)
		if outcome.Gone && !mayYetAppear(&hosts[i], asked) {
			gone = append(gone, hosts[i])
		} else if outcome.Err == nil {
			runAgainBy(result, time.Now().Add(goingCheck))
		}
	}
	applied, err := u.fleet.RecordGone(context.WithoutCancel(ctx), gone)
	result.Decisions, result.Conflicts = append(result.Decisions, applied.Done...), result.Conflicts+applied.Conflicts
	return err
}

// mayYetAppear reports whether a launch for the host could still be under way, which makes "not found" premature.
func mayYetAppear(h *record.Host, now time.Time) bool {
	return h.MachineID == "" && h.JoinedAt.IsZero() && now.Sub(h.RetiredAt) < launchLimit
}

func teardownEnds(h *record.Host) (ends time.Time) {
	for _, g := range h.Groups {
		if deadline := g.LeavingAt.Add(protocol.TeardownLimit); deadline.After(ends) {
			ends = deadline
		}
	}
	return ends
}

func runAgainBy(result *model.JobResult, at time.Time) {
	result.NextRun = scheduler.SoonerOf(result.NextRun, at)
}
