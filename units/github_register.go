package units

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ci/github"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/guard"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

const (
	// Of each kind of request, so that a pass is short and its plan fresh.
	githubBatch    = 40
	requestsAtOnce = 4
	// After so many failures in a row, a pass takes GitHub to be down.
	giveUpAfter = 4
)

// errand is one thing to ask of GitHub, and to store the answer to.
type errand struct {
	model.Decision
	run func(context.Context) error
}

// githubRegister does what is owed to GitHub now: it registers the runners that hosts have taken, asks after jobs
// that are in doubt, and deregisters spare and ended runners.
func (u *Units) githubRegister(ctx context.Context, request queue.Request, s *fleet.GitHubSnapshot, client *github.Client) (model.JobResult, error) {
	plan, more := ci.Decide(s.Snapshot), false
	errands := u.errands(s, client, plan, &more)
	if request.DryRun {
		result := model.JobResult{Summary: fmt.Sprintf("would make %d requests", len(errands))}
		for _, e := range errands {
			result.Decisions = append(result.Decisions, e.Decision)
		}
		return result, nil
	}

	if until := u.github.resting(); until.After(s.Now) {
		return model.JobResult{Summary: "GitHub has been failing, and is left alone for a moment", NextRun: until}, nil
	}
	var done []model.Decision
	var failure error
	if s.Now.After(client.WaitUntil(time.Time{})) {
		done, failure = runErrands(ctx, errands)
	}
	result := model.JobResult{Decisions: done, Summary: fmt.Sprintf("made %d of %d requests", len(done), len(errands))}
	limited, err := u.shareLimit(ctx, s, client, nil)
	if next := u.github.rest(failure == nil || len(done) > 0); more || len(done) < len(errands) {
		result.NextRun = cmp.Or(limited, next)
	}
	switch {
	case !limited.IsZero():
		result.Summary += "; " + limitedSummary(limited)
		return result, cmp.Or(err, u.fleet.HoldRunners(ctx, plan.Register, limitedSummary(limited)))
	case failure != nil && len(done) == 0:
		return result, cmp.Or(u.fleet.HoldRunners(ctx, plan.Register, failure.Error()), failure)
	case failure != nil:
		result.Summary += "; " + failure.Error() // GitHub fails now and then, which is no failure of the job's
	}
	return result, err
}

func (u *Units) errands(s *fleet.GitHubSnapshot, client *github.Client, plan ci.Plan, more *bool) (all []errand) {
	add := func(action, subject, reason string, run func(context.Context) error) {
		all = append(all, errand{model.Decision{Action: action, Subject: subject, Reason: reason}, run})
	}
	for _, job := range atMost(plan.Check, githubBatch, more) {
		add("check", job.Key, "its events leave it unclear whether it needs a runner", func(ctx context.Context) error {
			sighting, err := client.Job(ctx, job)
			if err == nil {
				_, err = u.fleet.SeeJobs(ctx, []ci.Sighting{sighting}, false)
			}
			return err
		})
	}
	// Those that GitHub keeps refusing must not keep the others from being tried.
	slices.SortStableFunc(plan.Register, func(a, b *ci.Runner) int { return a.Tries - b.Tries })
	for _, r := range atMost(plan.Register, githubBatch, more) {
		add("register", r.Task, "a host has taken it", func(ctx context.Context) error { return u.register(ctx, client, s.Settings.Installation, r) })
	}
	if s.Settings.Paused {
		return all
	}
	for _, r := range plan.Remove {
		plan.Deregister = append(plan.Deregister, ci.Dismissal{Runner: r, Reason: "its task has ended"})
	}
	for _, d := range atMost(plan.Deregister, githubBatch, more) {
		add("deregister", d.Task, d.Reason, func(ctx context.Context) error {
			removal, err := client.Deregister(ctx, d.Registration, d.Name)
			if err != nil {
				return err
			}
			return u.fleet.Deregistered(ctx, d.Task, removal, d.Reason)
		})
	}
	return all
}

func (u *Units) register(ctx context.Context, client *github.Client, installation string, r *ci.Runner) error {
	name, err := u.fleet.BeginRegistration(ctx, installation, r.Task)
	if err != nil || name == "" {
		return err
	}
	id, config, err := client.Register(ctx, name, r.Labels)
	if err != nil {
		return err
	}
	return u.fleet.Registered(ctx, r.Task, name, id, config)
}

// runErrands returns those that were done, and a failure other than a rate limit.
func runErrands(ctx context.Context, errands []errand) (done []model.Decision, failure error) {
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	inARow := map[string]int{} // by action, since a missing permission fails only one
	for _, e := range errands {
		group.Go(func() error {
			mutex.Lock()
			hopeless := inARow[e.Action] >= giveUpAfter
			mutex.Unlock()
			if hopeless {
				return nil
			}
			err := guard.Run(func() error { return e.run(ctx) })
			mutex.Lock()
			defer mutex.Unlock()
			if inARow[e.Action]++; err == nil {
				done, inARow[e.Action] = append(done, e.Decision), 0
			} else if !errors.Is(err, github.ErrLimited) && (failure == nil || e.Action == "register") {
				failure = err
			}
			return nil
		})
	}
	_ = group.Wait()
	return done, failure
}
