package metrics

import (
	"context"

	"github.com/musterfleet/muster/cloud"
)

// CountErrors returns the pool's provider with its errors counted.
func (m *Metrics) CountErrors(pool string, provider cloud.Provider) cloud.Provider {
	return countedProvider{provider: provider, metrics: m, pool: pool}
}

type countedProvider struct {
	provider cloud.Provider
	metrics  *Metrics
	pool     string
}

func (p countedProvider) Launch(ctx context.Context, requests []cloud.Request) []cloud.Launched {
	outcomes := p.provider.Launch(ctx, requests)
	for _, outcome := range outcomes {
		p.count(outcome.Err)
	}
	return outcomes
}

func (p countedProvider) Terminate(ctx context.Context, machines []cloud.Machine) []cloud.Terminated {
	outcomes := p.provider.Terminate(ctx, machines)
	for _, outcome := range outcomes {
		p.count(outcome.Err)
	}
	return outcomes
}

func (p countedProvider) List(ctx context.Context) ([]cloud.Machine, error) {
	machines, err := p.provider.List(ctx)
	p.count(err)
	return machines, err
}

func (p countedProvider) count(err error) {
	if err != nil {
		p.metrics.providerErrors.WithLabelValues(p.pool, string(cloud.KindOf(err))).Inc()
		p.metrics.notePool(p.pool)
	}
}
