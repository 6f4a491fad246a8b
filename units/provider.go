package units

import (
	"context"
	"fmt"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// providerBatch bounds one provider call, and so the results that a crash can lose.
const providerBatch = 100

type poolReader interface {
	Get(ctx context.Context, name string) (*store.Pool, error)
}

type holdRecorder interface {
	NoteHold(ctx context.Context, pool string, job model.JobType, hold string) error
}

// providerJob is what launch and terminate have in common.
type providerJob struct {
	name      model.JobType
	providers Providers
	pools     poolReader
	holds     holdRecorder
	hosts     interface {
		InState(ctx context.Context, pool string, state model.HostState) ([]record.Host, error)
	}
}

func newProviderJob(name model.JobType, deps Deps) providerJob {
	return providerJob{name: name, providers: deps.Providers, pools: deps.DB.Pools, holds: deps.Fleet.Pools, hosts: deps.DB.Hosts}
}

func (p providerJob) hostsIn(ctx context.Context, name string, state model.HostState) (*model.Pool, []record.Host, error) {
	pool, err := p.pools.Get(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	hosts, err := p.hosts.InState(ctx, name, state)
	return &pool.Settings, hosts, err
}

// failures holds the hosts for which a provider call failed. The rest of their batch goes on.
type failures []model.Decision

func (f *failures) add(host string, err error) {
	if err != nil {
		*f = append(*f, model.Decision{Action: "retry", Subject: host, Reason: fmt.Sprintf("%s (%s)", err, cloud.KindOf(err))})
	}
}

// withFailures fails the job, so that it is tried again, and tells the pool's events of a new kind of failure.
func (p providerJob) withFailures(ctx context.Context, pool string, result model.JobResult, failed failures) (model.JobResult, error) {
	if len(failed) == 0 {
		return result, p.holds.NoteHold(ctx, pool, p.name, "")
	}
	result.Decisions = append(failed, result.Decisions...)
	// A provider that hangs has used up the job's time.
	ctx = context.WithoutCancel(ctx)
	failure := errors.Errorf("the provider failed for %d of the hosts, the first with: %s", len(failed), failed[0].Reason)
	if err := p.holds.NoteHold(ctx, pool, p.name, failure.Error()); err != nil {
		return result, errors.Wrap(err, failure.Error())
	}
	return result, failure
}
