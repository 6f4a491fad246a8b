package metrics

import (
	"context"
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/store"
)

func (m *Metrics) notePool(name string) {
	if name == "" {
		return
	}
	m.poolsMutex.Lock()
	defer m.poolsMutex.Unlock()
	m.pools[name] = true
}

// followPools reads the pools, starts the series of new ones at zero, and drops those of deleted ones. It works from
// the records and not from events, because another process may have deleted the pool.
func (m *Metrics) followPools(ctx context.Context) ([]store.Pool, error) {
	// Taken first, so that a pool made during the query is not mistaken for one that has gone.
	m.poolsMutex.Lock()
	gone := maps.Clone(m.pools)
	m.poolsMutex.Unlock()
	pools, err := m.store.Pools.All(ctx)
	if err != nil {
		return nil, err
	}
	for i := range pools {
		delete(gone, pools[i].Name)
		m.startSeries(&pools[i])
	}
	for name := range gone {
		m.dropSeries(name)
	}
	return pools, nil
}

func (m *Metrics) startSeries(pool *store.Pool) {
	m.waits.WithLabelValues(pool.Name)
	if !pool.Settings.Physical() {
		for _, kind := range []cloud.Kind{cloud.NoCapacity, cloud.Quota, cloud.Throttled, cloud.Invalid, cloud.Unknown} {
			m.providerErrors.WithLabelValues(pool.Name, string(kind))
		}
	}
	m.notePool(pool.Name)
}

func (m *Metrics) dropSeries(name string) {
	m.poolsMutex.Lock()
	defer m.poolsMutex.Unlock()
	delete(m.pools, name)
	ofPool := prometheus.Labels{"pool": name}
	m.events.DeletePartialMatch(ofPool)
	m.waits.DeletePartialMatch(ofPool)
	m.providerErrors.DeletePartialMatch(ofPool)
}
