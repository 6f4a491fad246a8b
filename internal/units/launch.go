package units

import (
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/cloud"
	"github.com/musterfleet/muster/internal/queue"
	"github.com/musterfleet/muster/model"
)

// providerBatch bounds one provider call, and so the results that a crash can lose.
const providerBatch = 100

// launch asks the provider for a machine for each of a pool's intents.
func (u *Units) launch(ctx context.Context, request queue.Request) (model.JobResult, error) {
	pool, intents, err := u.hostsIn(ctx, request.Pool, model.HostIntent)
	if err != nil {
		return model.JobResult{}, err
	}
	var result model.JobResult
	var failures failures
	for batch := range slices.Chunk(intents, providerBatch) {
		if request.DryRun {
			result.Decisions = append(result.Decisions, hostDecisions("launch", batch)...)
		} else if err := u.launchBatch(ctx, pool, batch, &result, &failures); err != nil {
			return result, err
		}
	}
	result.Summary = summary(request, "launched", "launch", "%d of %d hosts", len(result.Decisions), len(intents))
	return u.withFailures(ctx, request, result, failures)
}

func (u *Units) launchBatch(ctx context.Context, pool *model.Pool, intents []model.Host, result *model.JobResult, failures *failures) error {
	provider, err := u.provider(ctx, pool)
	if err != nil {
		return err
	}
	requests, err := u.fleet.LaunchRequests(ctx, pool, intents)
	if err != nil {
		return err
	}
	launched := provider.Launch(ctx, requests)
	for i, outcome := range launched {
		failures.add(intents[i].ID, outcome.Err)
	}
	// The machines exist whether or not the job has run out of time.
	applied, err := u.fleet.RecordLaunches(context.WithoutCancel(ctx), intents, launched)
	result.Decisions, result.Conflicts = append(result.Decisions, applied.Done...), result.Conflicts+applied.Conflicts
	return err
}

func (u *Units) hostsIn(ctx context.Context, name string, state model.HostState) (*model.Pool, []model.Host, error) {
	pool, err := u.fleet.Store().Pool(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	hosts, err := u.fleet.Store().HostsIn(ctx, name, state)
	return &pool.Settings, hosts, err
}

func hostDecisions(action string, hosts []model.Host) []model.Decision {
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
