package units

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

type idleSubmitArgs struct {
	queue.Header `bson:",inline"`
}

// idleSubmitJob queues idle templates for a pool's machines that have nothing to do.
type idleSubmitJob struct {
	snapshots interface {
		Idle(ctx context.Context, pool string) (scheduler.IdleInput, error)
	}
	work interface {
		Submit(ctx context.Context, pool string, plan scheduler.IdlePlan) (fleet.Applied, error)
	}
}

func registerIdleSubmit(u *Units, deps Deps) {
	register(u, definition[idleSubmitArgs]{
		Kind: queue.Kind{Name: model.JobIdleSubmit, Queue: queue.Control, TimeLimit: time.Minute, Attempts: 2},
		timing: timing{every: 15 * time.Second, minGap: 500 * time.Millisecond, wanted: func(a *activity) bool {
			// A pool without templates may still have the tasks of removed ones.
			return a.pool.Settings.Physical() && len(a.hosts) > 0 && (len(a.pool.Settings.IdleTasks) > 0 || a.sinceLastRun > 5*time.Minute)
		}},
		run: idleSubmitJob{snapshots: deps.Fleet.Snapshots, work: deps.Fleet.IdleWork}.run,
	})
}

func (j idleSubmitJob) run(ctx context.Context, args idleSubmitArgs, dryRun bool) (model.JobResult, error) {
	in, err := j.snapshots.Idle(ctx, args.Pool)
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

	if len(applied.Done) > 0 && !dryRun {
		applied, err = j.work.Submit(ctx, args.Pool, plan)
	}
	return model.JobResult{
		Summary:   summary(dryRun, "queued or cancelled", "queue or cancel", "%d idle tasks; machines in the pool: %d", len(applied.Done), len(in.Hosts)),
		Decisions: slices.Concat(applied.Done, decisions("pass", plan.Passed)),
		Conflicts: applied.Conflicts, NextRun: plan.Next,
	}, err
}
