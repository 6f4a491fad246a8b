package units

import (
	"context"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

// allocate orders the hosts that a pool lacks, and has drawdown retire those that it can do without.
func (u *Units) allocate(ctx context.Context, request queue.Request) (model.JobResult, error) {
	snapshot, err := u.fleet.Snapshot(ctx, request.Pool)
	if err != nil {
		return model.JobResult{}, err
	}

	learnt := scheduler.Observe(&snapshot.Snapshot)
	plan := scheduler.Allocate(snapshot.Snapshot)
	result := describeAllocation(request.Pool, plan)
	result.NextRun = scheduler.SoonerOf(plan.Next, snapshot.Recheck)
	if request.DryRun {
		return result, nil
	}
	if snapshot.Now.Before(snapshot.SettlesAt) {
		return model.JobResult{Summary: "waiting to hear from the hosts of a restored database", NextRun: snapshot.SettlesAt}, nil
	}

	if len(plan.Launch) > 0 {
		applied, err := u.fleet.Order(ctx, snapshot, plan.Launch)
		if err != nil {
			return result, err
		}
		result.Decisions = append(applied.Done, result.Decisions[len(plan.Launch):]...)
		result.Conflicts = applied.Conflicts
	}
	// Drawdown goes by the stored outlook, so this comes before it.
	if learnt {
		if err := u.fleet.Remember(ctx, snapshot); err != nil {
			return result, err
		}
	}
	if len(plan.Drain) > 0 && !snapshot.Paused {
		if _, err := u.fleet.Drain(ctx, plan.Drain); err != nil {
			return result, err
		}
	}
	if plan.Drawdown != nil && !snapshot.Paused {
		// After an order the cap is outdated already, and drawdown will ask for a new one.
		drawdown := queue.Request{Type: model.JobDrawdown, Pool: request.Pool, Cause: "allocate's cap", Cap: datedCap(plan.Drawdown, snapshot)}
		if err := u.enqueue(ctx, drawdown); err != nil {
			return result, err
		}
	}
	refusals := strings.Join(plan.Refusals, "; ")
	if err := u.fleet.NoteShortfall(ctx, snapshot, plan.Short, refusals); err != nil {
		return result, err
	}
	return result, u.fleet.NoteHold(ctx, request.Pool, model.JobAllocate, refusals)
}

// describeAllocation lists the orders first.
func describeAllocation(pool string, plan scheduler.Allocation) model.JobResult {
	result := model.JobResult{Summary: plan.Summary}
	add := func(action, subject, reason string) {
		result.Decisions = append(result.Decisions, model.Decision{Action: action, Subject: subject, Reason: reason})
	}
	for _, launch := range plan.Launch {
		add("order", fmt.Sprintf("%d of size %s", launch.Count, launch.Size.Name), launch.Reason)
	}
	result.Decisions = append(result.Decisions, decisions("drain", plan.Drain)...)
	if plan.Drawdown != nil {
		add("cap", pool, fmt.Sprintf("down to %d: %s", plan.Drawdown.Hosts, plan.Drawdown.Reason))
	}
	for _, refusal := range plan.Refusals {
		add("refuse", pool, refusal)
	}
	return result
}

func datedCap(limit *scheduler.Cap, snapshot *fleet.Snapshot) *queue.Cap {
	return &queue.Cap{
		Hosts: limit.Hosts, Slots: limit.Slots, IdleFor: limit.IdleFor, KeepNeeded: limit.KeepNeeded, Reason: limit.Reason,
		PlannedAt: snapshot.Now, Epoch: snapshot.Epoch,
	}
}
