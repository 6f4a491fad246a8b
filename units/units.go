// Package units holds Muster's background jobs, one file each. Every job loads a snapshot, has the scheduler decide,
// and applies the plan through the fleet. Any of them may run twice, or late.
package units

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/service/metrics"
	"github.com/musterfleet/muster/units/queue"
)

const maxDecisions = 1000

// Providers returns the provider of a pool that launches its hosts.
type Providers func(context.Context, *fleet.Settings, *model.Pool) (cloud.Provider, error)

// Units runs the jobs of one process, and puts on the queue those that its changes call for.
type Units struct {
	fleet     *fleet.Fleet
	queue     *queue.Queue
	providers Providers
	table     map[model.JobType]unit
	prompter  prompter
	github    githubLink
	metrics   *metrics.Metrics
}

// Open prepares the queue. No job runs here before Start.
func Open(ctx context.Context, f *fleet.Fleet, providers Providers) (*Units, error) {
	u := &Units{fleet: f, providers: providers, table: map[model.JobType]unit{}}
	var kinds []queue.Kind
	for _, entry := range table() {
		u.table[entry.Type] = entry
		kinds = append(kinds, entry.Kind)
	}
	var err error
	if u.queue, err = queue.Open(ctx, f.Store().Database(), kinds); err != nil {
		return nil, err
	}
	u.metrics = metrics.New(f.Store(), u.queue)
	return u, nil
}

// Start runs jobs, and enqueues them on events, until Close.
func (u *Units) Start(ctx context.Context) error {
	u.prompter.start(ctx, u.enqueue)
	u.fleet.Store().Subscribe(func(notice store.Notice) {
		for _, prompt := range notice.Jobs {
			u.prompter.after(prompt, u.table[prompt.Job].gather, u.table[prompt.Job].rest)
		}
	})
	return u.queue.Start(ctx, u.Run)
}

// Close stops running jobs.
func (u *Units) Close(ctx context.Context) {
	u.prompter.stop()
	u.queue.Close(ctx)
}

// Queue is where the jobs are.
func (u *Units) Queue() *queue.Queue { return u.queue }

// Metrics is what this process has counted.
func (u *Units) Metrics() *metrics.Metrics { return u.metrics }

// Job returns a job's latest attempt.
func (u *Units) Job(ctx context.Context, id string) (model.Job, error) {
	job, err := u.queue.Job(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return job, fleet.Refuse(fleet.NotFound, "there is no job %q: muster jobs lists the latest, and a day of failures", id)
	}
	return job, err
}

// FleetWide reports whether a job is for no one pool.
func (u *Units) FleetWide(job model.JobType) bool { return u.table[job].fleetWide }

// Run does a job's work now.
func (u *Units) Run(ctx context.Context, request queue.Request) (model.JobResult, error) {
	entry, began := u.table[request.Type], time.Now()
	result, err := entry.run(u, ctx, request)
	if refusal := new(fleet.Refusal); errors.As(err, &refusal) && refusal.Kind == fleet.NotFound || errors.Is(err, store.ErrNotFound) {
		return model.JobResult{Summary: fmt.Sprintf("pool %s no longer exists", request.Pool)}, nil
	}
	result.Decisions = result.Decisions[:min(len(result.Decisions), maxDecisions)]
	if request.DryRun {
		return result, err
	}
	prompt := store.Prompt{Job: request.Type, Pool: request.Pool}
	if entry.Lane == queue.Control {
		// A pool that is slow to plan is planned less often, which leaves the database to dispatch.
		u.prompter.rest(prompt, 3*time.Since(began))
	}
	if result.Conflicts > 0 {
		u.prompter.soon(prompt, entry.rest)
	} else if !result.NextRun.IsZero() {
		u.prompter.at(prompt, result.NextRun, "its last plan's timer")
	}
	return result, err
}

// enqueue puts a job on the queue unless it is switched off or does not concern the pool.
func (u *Units) enqueue(ctx context.Context, request queue.Request) error {
	settings, err := u.fleet.Settings(ctx)
	if err != nil {
		return err
	}
	if overflow := settings.Pool(request.Pool).Overflow; overflow != "" && request.Type == model.JobAllocate {
		request.Pool = overflow
	}
	if u.table[request.Type].off(settings) || u.table[request.Type].cloudOnly && settings.Pool(request.Pool).Physical() {
		return nil
	}
	return u.queue.Ensure(ctx, request)
}

// Trigger enqueues a job for an admin, even one that is switched off. A dry run is done on the spot instead.
func (u *Units) Trigger(ctx context.Context, by string, jobType model.JobType, pool string, trigger model.Trigger) (model.Job, error) {
	if err := u.checkTrigger(ctx, jobType, pool, trigger); err != nil {
		return model.Job{}, err
	}
	request := queue.Request{Type: jobType, Pool: pool, Cause: "triggered by " + by, Confirm: trigger.Confirm, DryRun: trigger.DryRun}
	if trigger.Cap != nil {
		request.Cap = &queue.Cap{Hosts: *trigger.Cap, Reason: fmt.Sprintf("%s capped the pool at %d", by, *trigger.Cap)}
	}
	if trigger.CapSlots != nil {
		request.Cap = cmp.Or(request.Cap, &queue.Cap{Reason: fmt.Sprintf("%s capped the pool at %d slots", by, *trigger.CapSlots)})
		request.Cap.Slots = *trigger.CapSlots
	}
	if !trigger.DryRun {
		return u.queue.Put(ctx, request)
	}
	ctx, cancel := context.WithTimeout(ctx, u.table[jobType].Limit)
	defer cancel()
	now := time.Now().UTC()
	job := model.Job{Type: jobType, Pool: pool, State: model.JobFinished, Cause: request.Cause, DryRun: true, Attempt: 1, CreatedAt: now, StartedAt: now}
	result, err := u.Run(ctx, request)
	if job.Result, job.FinishedAt = &result, time.Now().UTC(); err != nil {
		job.State, job.Error = model.JobFailed, err.Error()
	}
	return job, nil
}

func (u *Units) checkTrigger(ctx context.Context, jobType model.JobType, pool string, trigger model.Trigger) error {
	entry, known := u.table[jobType]
	switch {
	case !known:
		var names []string
		for _, name := range slices.Sorted(maps.Keys(u.table)) {
			names = append(names, string(name))
		}
		return fleet.Refuse(fleet.NotFound, "there is no job %q%s: the jobs are %v", jobType, spec.Suggest(string(jobType), names), names)
	case cmp.Or(trigger.Cap, trigger.CapSlots) != nil && jobType != model.JobDrawdown:
		return fleet.Refuse(fleet.Invalid, "only drawdown takes a cap")
	case trigger.Confirm && jobType != model.JobReconcile:
		return fleet.Refuse(fleet.Invalid, "only reconcile asks for confirmation")
	case entry.fleetWide && pool != "":
		return fleet.Refuse(fleet.Invalid, "%s concerns the whole fleet: leave out the pool", jobType)
	case entry.fleetWide:
		return nil
	case pool == "":
		return fleet.Refuse(fleet.Invalid, "%s runs for one pool: name it", jobType)
	}
	_, err := u.fleet.Pool(ctx, pool)
	return err
}

func (u *Units) provider(ctx context.Context, pool *model.Pool) (cloud.Provider, error) {
	settings, err := u.fleet.Settings(ctx)
	if err != nil {
		return nil, err
	}
	provider, err := u.providers(ctx, settings, pool)
	if err != nil {
		return nil, err
	}
	return u.metrics.CountErrors(pool.Name, provider), nil
}

func decisions(action string, verdicts []scheduler.Verdict) []model.Decision {
	listed := make([]model.Decision, len(verdicts))
	for i, v := range verdicts {
		listed[i] = model.Decision{Action: action, Subject: v.Host, Reason: v.Reason}
	}
	return listed
}

// summary says what was done, or what a dry run would do.
func summary(request queue.Request, did, wouldDo, format string, args ...any) string {
	if request.DryRun {
		did = "would " + wouldDo
	}
	return did + " " + fmt.Sprintf(format, args...)
}
