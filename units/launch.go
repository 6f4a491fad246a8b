package units

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

// launchLimit is also how long a launch whose outcome is unknown may still be under way.
const launchLimit = 2 * time.Minute

type launchArgs struct {
	queue.Header `bson:",inline"`
}

// launchJob asks the provider for a machine for each of a pool's intents. What a size cannot supply is ordered again over
// the others at once, without going back to the queue.
type launchJob struct {
	providerJob
	settings settingsSource
	machines interface {
		LaunchRequests(ctx context.Context, pool *model.Pool, intents []record.Host) ([]cloud.Request, error)
		RecordLaunches(ctx context.Context, intents []record.Host, results []cloud.Launched) (fleet.Applied, error)
	}
	runNow func(ctx context.Context, name model.JobType, pool string) (model.JobResult, error)
}

func registerLaunch(u *Units, deps Deps) {
	register(u, definition[launchArgs]{
		Kind: queue.Kind{Name: model.JobLaunch, Queue: queue.Provider, TimeLimit: launchLimit, Attempts: 3},
		timing: timing{every: 15 * time.Second, minGap: 50 * time.Millisecond, cloudOnly: true,
			wanted: func(a *activity) bool { return a.hosts[model.HostIntent] > 0 }},
		run: launchJob{providerJob: newProviderJob(model.JobLaunch, deps), settings: deps.Fleet.Settings, machines: deps.Fleet.Machines, runNow: u.RunNow}.run,
	})
}

func (j launchJob) run(ctx context.Context, args launchArgs, dryRun bool) (model.JobResult, error) {
	l := launcher{launchJob: j, pool: args.Pool, dryRun: dryRun, asked: map[string]bool{}}
	for {
		refusedBefore := l.refused
		if err := l.launchIntents(ctx); err != nil {
			return l.result, err
		}
		if l.refused == refusedBefore || l.rounds == maxFallbacks {
			break
		}
		if settings, err := j.settings.Get(ctx); err != nil || settings.Jobs[model.JobAllocate].Disabled {
			break
		}
		if _, err := j.runNow(ctx, model.JobAllocate, args.Pool); err != nil {
			return l.result, err
		}
		l.rounds++
	}
	l.result.Summary = summary(dryRun, "launched", "launch", "%d of %d hosts", len(l.result.Decisions)-l.refused, len(l.asked))
	if dryRun {
		return l.result, nil
	}
	return j.withFailures(ctx, args.Pool, l.result, l.failures)
}

// maxFallbacks ends a job whose back-offs run out faster than it can go through the sizes. The next one goes on.
const maxFallbacks = 100

type launcher struct {
	launchJob
	pool            string
	dryRun          bool
	asked           map[string]bool
	refused, rounds int
	result          model.JobResult
	failures        failures
}

// launchIntents reads the intents afresh for each batch, since one may have been retired during the last.
func (l *launcher) launchIntents(ctx context.Context) error {
	for {
		pool, intents, err := l.hostsIn(ctx, l.pool, model.HostIntent)
		intents = slices.DeleteFunc(intents, func(h record.Host) bool { return l.asked[h.ID] })
		if err != nil || len(intents) == 0 {
			return err
		}
		batch := intents[:min(len(intents), providerBatch)]
		for i := range batch {
			l.asked[batch[i].ID] = true
		}
		if l.dryRun {
			l.result.Decisions = append(l.result.Decisions, hostDecisions("launch", batch)...)
		} else if err := l.launchBatch(ctx, pool, batch); err != nil || ctx.Err() != nil {
			return err
		}
	}
}

func (l *launcher) launchBatch(ctx context.Context, pool *model.Pool, intents []record.Host) error {
	provider, err := l.providers(ctx, pool)
	if err != nil {
		return err
	}
	requests, err := l.machines.LaunchRequests(ctx, pool, intents)
	if err != nil {
		return err
	}
	launched := provider.Launch(ctx, requests)
	// The machines exist whether or not the job has run out of time.
	applied, err := l.machines.RecordLaunches(context.WithoutCancel(ctx), intents, launched)
	l.result.Decisions, l.result.Conflicts = append(l.result.Decisions, applied.Done...), l.result.Conflicts+applied.Conflicts
	for i, outcome := range launched {
		if slices.ContainsFunc(applied.Done, func(d model.Decision) bool { return d.Subject == intents[i].ID && d.Action == fleet.Refused }) {
			l.refused++
		} else {
			l.failures.add(intents[i].ID, outcome.Err)
		}
	}
	return err
}
