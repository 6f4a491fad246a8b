package ci

import (
	"context"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/model"
)

// A plan is one transaction, which other writes wait behind.
const matchBatch = 200

// Match keeps a runner task for each queued job. It does not call the system, and calls needsAPI if Register has work.
func (s *Service) Match(ctx context.Context, dryRun bool, needsAPI func()) (model.JobResult, error) {
	p, err := s.Load(ctx)
	if p == nil {
		return model.JobResult{Summary: s.notConfigured()}, err
	}

	plan, more := Decide(p.Snapshot), false
	if p.settings.Paused {
		plan.Cancel = slices.DeleteFunc(plan.Cancel, func(d Dismissal) bool { return d.State == model.TaskRunning })
	}
	plan.Create, plan.Pair, plan.Cancel = atMost(plan.Create, matchBatch, &more), atMost(plan.Pair, matchBatch, &more), atMost(plan.Cancel, matchBatch, &more)
	if len(plan.Bind) > matchBatch {
		plan.Ended = nil // a runner that ended before it was bound would seem to have taken no job
	}
	plan.Bind, plan.Ended = atMost(plan.Bind, matchBatch, &more), atMost(plan.Ended, matchBatch, &more)
	result := model.JobResult{NextRun: plan.Next, Summary: fmt.Sprintf("%s %d runners, bound %d and cancelled %d, with %d jobs open",
		made(dryRun), len(plan.Create), len(plan.Bind), len(plan.Cancel), len(p.Jobs))}
	if dryRun {
		for _, creation := range plan.Create {
			result.Decisions = append(result.Decisions, model.Decision{Action: "create", Subject: creation.Kind.Pool,
				Reason: fmt.Sprintf("job %d of %s is queued, and has no runner", creation.Job.ID, creation.Job.Repository)})
		}
		result.Decisions = append(result.Decisions, dismissals("cancel", plan.Cancel)...)
		return result, nil
	}

	if more {
		result.NextRun = p.Now
	}
	if plan.NeedsAPI() {
		needsAPI()
	}
	if len(plan.Bind)+len(plan.Pair)+len(plan.Create)+len(plan.Cancel)+len(plan.Ended) == 0 {
		return result, nil
	}
	applied, err := s.ApplyPlan(ctx, p, plan)
	result.Decisions, result.Conflicts = applied.Done, applied.Conflicts
	return result, err
}

func dismissals(action string, all []Dismissal) (listed []model.Decision) {
	for _, d := range all {
		listed = append(listed, model.Decision{Action: action, Subject: d.Task, Reason: d.Reason})
	}
	return listed
}
