package units

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

const capLifetime = 30 * time.Second

// drawdown retires idle hosts until the pool meets a cap: allocate's, an admin's, or with neither the policy's.
func (u *Units) drawdown(ctx context.Context, request queue.Request) (model.JobResult, error) {
	result, err := u.drawdownOnce(ctx, request)
	// The run that a conflict causes has the policy's cap, so an admin's is planned again here.
	if err != nil || result.Conflicts == 0 || request.Cap == nil || !request.Cap.PlannedAt.IsZero() {
		return result, err
	}
	again, err := u.drawdownOnce(ctx, request)
	retired := slices.DeleteFunc(result.Decisions, func(d model.Decision) bool { return d.Action != "retire" })
	again.Summary, again.Decisions = result.Summary+", and after a conflict "+again.Summary, append(retired, again.Decisions...)
	return again, err
}

func (u *Units) drawdownOnce(ctx context.Context, request queue.Request) (model.JobResult, error) {
	snapshot, err := u.fleet.Snapshot(ctx, request.Pool)
	if err != nil {
		return model.JobResult{}, err
	}
	if snapshot.Paused && !request.DryRun {
		return model.JobResult{Summary: pausedSummary}, nil
	}
	if outdated(request.Cap, snapshot) {
		u.prompter.soon(store.Prompt{Job: model.JobAllocate, Pool: request.Pool}, 0)
		return model.JobResult{Summary: "dropped the cap, which came from an old snapshot; allocate will make a new one"}, nil
	}

	limit := capFor(request.Cap, snapshot)
	plan := scheduler.Drawdown(snapshot.Snapshot, limit)
	budget := min(plan.Budget, len(plan.Retire))
	applied := fleet.Applied{Done: decisions("retire", slices.Concat(plan.Drained, plan.Retire[:budget]))}

	if len(applied.Done) > 0 && !request.DryRun {
		if applied, err = u.fleet.Retire(ctx, snapshot, plan, limit.Hosts); err != nil {
			return model.JobResult{}, err
		}
	}
	return model.JobResult{
		Summary:   summary(request, "retired", "retire", "%d of %d hosts for a cap of %d", len(applied.Done), hostsUp(snapshot), limit.Hosts),
		Decisions: slices.Concat(applied.Done, passedOver(plan.Retire, applied.Done), decisions("spare", plan.Spared)),
		Conflicts: applied.Conflicts,
	}, nil
}

const pausedSummary = "the fleet is paused, and no host is ended until muster resume"

func outdated(limit *queue.Cap, snapshot *fleet.Snapshot) bool {
	return limit != nil && !limit.PlannedAt.IsZero() && (limit.Epoch != snapshot.Epoch || snapshot.Now.Sub(limit.PlannedAt) > capLifetime)
}

func capFor(given *queue.Cap, snapshot *fleet.Snapshot) scheduler.Cap {
	if given != nil {
		return scheduler.Cap{Hosts: given.Hosts, Slots: given.Slots, IdleFor: given.IdleFor, KeepNeeded: given.KeepNeeded, Reason: given.Reason}
	}
	if limit := scheduler.Allocate(snapshot.Snapshot).Drawdown; limit != nil {
		return *limit
	}
	// The policy retires nothing, and this cap shows why not.
	return scheduler.Cap{Hosts: hostsUp(snapshot), IdleFor: snapshot.Pool.IdleTimeout.Std(), KeepNeeded: true}
}

func hostsUp(snapshot *fleet.Snapshot) (up int) {
	for i := range snapshot.Hosts {
		if snapshot.Hosts[i].State.Up() {
			up++
		}
	}
	return up
}

func passedOver(candidates []scheduler.Verdict, done []model.Decision) []model.Decision {
	retired := make(map[string]bool, len(done))
	for _, decision := range done {
		retired[decision.Subject] = true
	}
	var spared []model.Decision
	for _, v := range candidates {
		if !retired[v.Host] {
			spared = append(spared, model.Decision{Action: "spare", Subject: v.Host, Reason: "could go, but the cap or min_hosts is met without it, or it has just changed"})
		}
	}
	return spared
}
