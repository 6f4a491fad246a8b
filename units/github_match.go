package units

import (
	"context"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

// A plan is one transaction, which other writes wait behind.
const matchBatch = 200

// githubMatch keeps a runner task for each of GitHub's queued jobs. It does not call GitHub.
func (u *Units) githubMatch(ctx context.Context, request queue.Request) (model.JobResult, error) {
	s, err := u.fleet.GitHubSnapshot(ctx)
	if err != nil || s.Settings.GitHub == nil {
		return model.JobResult{Summary: noGitHubSummary}, err
	}

	plan, more := ci.Decide(s.Snapshot), false
	if s.Settings.Paused {
		plan.Cancel = slices.DeleteFunc(plan.Cancel, func(d ci.Dismissal) bool { return d.State == model.TaskRunning })
	}
	plan.Create, plan.Pair, plan.Cancel = atMost(plan.Create, matchBatch, &more), atMost(plan.Pair, matchBatch, &more), atMost(plan.Cancel, matchBatch, &more)
	result := model.JobResult{NextRun: plan.Next, Summary: summary(request, "made", "make", "%d runners, bound %d and cancelled %d, with %d jobs open",
		len(plan.Create), len(plan.Bind), len(plan.Cancel), len(s.Jobs))}
	if request.DryRun {
		for _, creation := range plan.Create {
			result.Decisions = append(result.Decisions, model.Decision{Action: "create", Subject: creation.Kind.Pool,
				Reason: fmt.Sprintf("job %d of %s is queued, and has no runner", creation.Job.ID, creation.Job.Repository)})
		}
		result.Decisions = append(result.Decisions, dismissals("cancel", plan.Cancel)...)
		return result, nil
	}

	if more {
		result.NextRun = s.Now
	}
	if plan.AsksGitHub() {
		u.prompter.soon(store.Prompt{Job: model.JobGitHubRegister}, u.table[model.JobGitHubRegister].rest)
	}
	if len(plan.Bind)+len(plan.Pair)+len(plan.Create)+len(plan.Cancel)+len(plan.Ended) == 0 {
		return result, nil
	}
	applied, err := u.fleet.MatchRunners(ctx, s, plan)
	result.Decisions, result.Conflicts = applied.Done, applied.Conflicts
	return result, err
}

func dismissals(action string, all []ci.Dismissal) (listed []model.Decision) {
	for _, d := range all {
		listed = append(listed, model.Decision{Action: action, Subject: d.Task, Reason: d.Reason})
	}
	return listed
}
