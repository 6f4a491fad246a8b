package units

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

const (
	// A provider that hangs must not keep silent hosts from being noticed for long.
	listingLimit = 20 * time.Second
	// deletionCheck is how often a deleted pool is looked at while it drains.
	deletionCheck = 2 * time.Second
)

// reconcile compares a pool's records with its heartbeats and its provider's listing.
func (u *Units) reconcile(ctx context.Context, request queue.Request) (model.JobResult, error) {
	pool, err := u.fleet.Store().Pool(ctx, request.Pool)
	if err != nil {
		return model.JobResult{}, err
	}
	listedAt := time.Now()
	machines, listErr := u.list(ctx, &pool.Settings)
	in, err := u.fleet.ReconcileInput(ctx, &pool.Settings)
	if err != nil {
		return model.JobResult{}, err
	}
	in.Listed, in.ListedAt, in.Machines, in.Confirmed = listErr == nil, listedAt, machines, request.Confirm

	plan := scheduler.Reconcile(in)
	if request.DryRun {
		return describeReconciliation(request, in, plan, planned(plan)), listErr
	}

	applied, err := u.fleet.Reconcile(ctx, &pool.Settings, plan)
	result := describeReconciliation(request, in, plan, applied)
	if err == nil && pool.Deleting && plan.Held == "" {
		plan.Held, err = u.fleet.DeletionHold(ctx, request.Pool, in.Hosts)
	}
	if err == nil {
		err = u.fleet.NoteHold(ctx, request.Pool, model.JobReconcile, plan.Held)
	}
	if err != nil || listErr != nil || !pool.Deleting {
		return result, cmp.Or(err, listErr)
	}
	removed, err := u.fleet.RemoveIfDrained(ctx, request.Pool, in.Hosts)
	if removed {
		return model.JobResult{Summary: "the deleted pool has drained, and is removed"}, nil
	}
	if plan.Held == "" {
		runAgainBy(&result, time.Now().Add(deletionCheck))
	}
	return result, err
}

func (u *Units) list(ctx context.Context, pool *model.Pool) ([]scheduler.Machine, error) {
	if pool.Physical() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, listingLimit)
	defer cancel()
	provider, err := u.provider(ctx, pool)
	if err != nil {
		return nil, err
	}
	listed, err := provider.List(ctx)
	machines := make([]scheduler.Machine, len(listed))
	for i, machine := range listed {
		machines[i] = scheduler.Machine{ID: machine.ID, Host: machine.Host, Size: machine.Size}
	}
	return machines, errors.Wrap(err, "listing the provider's machines")
}

func planned(plan scheduler.ReconcilePlan) fleet.Applied {
	done := slices.Concat(decisions("lost", plan.Lost), decisions("failed_boot", plan.FailedBoot), decisions("reap", plan.Reap),
		decisions("missing", plan.Missing), decisions("found", plan.Found))
	for _, machine := range plan.Unrecorded {
		done = append(done, model.Decision{Action: "orphan", Subject: machine.ID, Reason: "the provider lists it, and it has no record"})
	}
	return fleet.Applied{Done: done}
}

func describeReconciliation(request queue.Request, in scheduler.ReconcileInput, plan scheduler.ReconcilePlan, applied fleet.Applied) model.JobResult {
	result := model.JobResult{Decisions: applied.Done, Conflicts: applied.Conflicts, NextRun: plan.Next}
	result.Summary = summary(request, "changed", "change", "%d of %d host records", len(applied.Done), len(in.Hosts))
	if in.Listed && !in.Pool.Physical() {
		result.Summary += fmt.Sprintf("; the provider lists %d", len(in.Machines))
	}
	if plan.Held != "" {
		result.Decisions = append([]model.Decision{{Action: "hold", Subject: request.Pool, Reason: plan.Held}}, result.Decisions...)
	}
	return result
}
