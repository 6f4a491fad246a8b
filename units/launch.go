package units

import (
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

// providerBatch bounds one provider call, and so the results that a crash can lose.
const providerBatch = 100

// launch asks the provider for a machine for each of a pool's intents. What a size cannot supply is ordered again over
// the others at once, without going back to the queue.
func (u *Units) launch(ctx context.Context, request queue.Request) (model.JobResult, error) {
	l := launcher{Units: u, request: request, asked: map[string]bool{}}
	for {
		refusedBefore := l.refused
		if err := l.launchIntents(ctx); err != nil {
			return l.result, err
		}
		if l.refused == refusedBefore || l.rounds == maxFallbacks {
			break
		}
		if settings, err := u.fleet.Settings(ctx); err != nil || settings.Jobs[model.JobAllocate].Disabled {
			break
		}
		if _, err := u.Run(ctx, queue.Request{Type: model.JobAllocate, Pool: request.Pool}); err != nil {
			return l.result, err
		}
		l.rounds++
	}
	l.result.Summary = summary(request, "launched", "launch", "%d of %d hosts", len(l.result.Decisions)-l.refused, len(l.asked))
	return u.withFailures(ctx, request, l.result, l.failures)
}

// maxFallbacks ends a job whose back-offs run out faster than it can go through the sizes. The next one goes on.
const maxFallbacks = 100

type launcher struct {
	*Units
	request         queue.Request
	asked           map[string]bool
	refused, rounds int
	result          model.JobResult
	failures        failures
}

// launchIntents reads the intents afresh for each batch, since one may have been retired during the last.
func (l *launcher) launchIntents(ctx context.Context) error {
	for {
		pool, intents, err := l.hostsIn(ctx, l.request.Pool, model.HostIntent)
		intents = slices.DeleteFunc(intents, func(h record.Host) bool { return l.asked[h.ID] })
		if err != nil || len(intents) == 0 {
			return err
		}
		batch := intents[:min(len(intents), providerBatch)]
		for i := range batch {
			l.asked[batch[i].ID] = true
		}
		if l.request.DryRun {
			l.result.Decisions = append(l.result.Decisions, hostDecisions("launch", batch)...)
		} else if err := l.launchBatch(ctx, pool, batch); err != nil || ctx.Err() != nil {
			return err
		}
	}
}

func (l *launcher) launchBatch(ctx context.Context, pool *model.Pool, intents []record.Host) error {
	provider, err := l.provider(ctx, pool)
	if err != nil {
		return err
	}
	requests, err := l.fleet.LaunchRequests(ctx, pool, intents)
	if err != nil {
		return err
	}
	launched := provider.Launch(ctx, requests)
	// The machines exist whether or not the job has run out of time.
	applied, err := l.fleet.RecordLaunches(context.WithoutCancel(ctx), intents, launched)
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

func (u *Units) hostsIn(ctx context.Context, name string, state model.HostState) (*model.Pool, []record.Host, error) {
	pool, err := u.fleet.Store().Pool(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	hosts, err := u.fleet.Store().HostsIn(ctx, name, state)
	return &pool.Settings, hosts, err
}

func hostDecisions(action string, hosts []record.Host) []model.Decision {
	listed := make([]model.Decision, len(hosts))
	for i := range hosts {
		listed[i] = model.Decision{Action: action, Subject: hosts[i].ID, Reason: hosts[i].Reason}
	}
	return listed
}

// failures holds the hosts for which a provider call failed. The rest of their batch goes on.
type failures []model.Decision

func (f *failures) add(host string, err error) {
	if err != nil {
		*f = append(*f, model.Decision{Action: "retry", Subject: host, Reason: fmt.Sprintf("%s (%s)", err, cloud.KindOf(err))})
	}
}

// withFailures fails the job, so that it is tried again, and tells the pool's events of a new kind of failure.
func (u *Units) withFailures(ctx context.Context, request queue.Request, result model.JobResult, failed failures) (model.JobResult, error) {
	if request.DryRun {
		return result, nil
	}
	if len(failed) == 0 {
		return result, u.fleet.NoteHold(ctx, request.Pool, request.Type, "")
	}
	result.Decisions = append(failed, result.Decisions...)
	// A provider that hangs has used up the job's time.
	ctx = context.WithoutCancel(ctx)
	failure := errors.Errorf("the provider failed for %d of the hosts, the first with: %s", len(failed), failed[0].Reason)
	if err := u.fleet.NoteHold(ctx, request.Pool, request.Type, failure.Error()); err != nil {
		return result, errors.Wrap(err, failure.Error())
	}
	return result, failure
}
