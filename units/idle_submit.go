package units

import (
	"context"
	"slices"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

// idleSubmit queues idle templates for a pool's machines that have nothing to do.
func (u *Units) idleSubmit(ctx context.Context, request queue.Request) (model.JobResult, error) {
	in, err := u.fleet.IdleInput(ctx, request.Pool)
	if err != nil {
		return model.JobResult{}, err
	}

	plan := scheduler.IdleSubmit(in)
	var applied fleet.Applied
	for _, order := range plan.Orders {
		applied.Done = append(applied.Done, model.Decision{Action: "submit", Subject: order.Host, Reason: order.Template.Name + ": " + order.Reason})
	}
	for _, unwanted := range plan.Cancel {
		applied.Done = append(applied.Done, model.Decision{Action: "cancel", Subject: unwanted.Task, Reason: unwanted.Reason})
	}

	if len(applied.Done) > 0 && !request.DryRun {
		if applied, err = u.fleet.SubmitIdle(ctx, request.Pool, plan); err != nil {
			return model.JobResult{}, err
		}
	}
	return model.JobResult{
		Summary:   summary(request, "queued or cancelled", "queue or cancel", "%d idle tasks; machines in the pool: %d", len(applied.Done), len(in.Hosts)),
		Decisions: slices.Concat(applied.Done, decisions("pass", plan.Passed)),
		Conflicts: applied.Conflicts, NextRun: plan.Next,
	}, nil
}
