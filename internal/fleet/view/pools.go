package view

import (
	"context"
	"slices"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Pools reads pools.
type Pools struct{ source }

// List returns a page of pools with their counts.
func (v *Pools) List(ctx context.Context, filter model.Filter) (model.Page[model.PoolStatus], error) {
	page, err := v.db.Pools.List(ctx, filter)
	if err != nil {
		return model.Page[model.PoolStatus]{}, err
	}
	statuses, err := v.statuses(ctx, page.Items...)
	return model.Page[model.PoolStatus]{Items: statuses, Next: page.Next}, err
}

// Get returns one pool with its counts.
func (v *Pools) Get(ctx context.Context, name string) (model.PoolStatus, error) {
	pool, err := v.db.Pools.Get(ctx, name)
	if err != nil {
		return model.PoolStatus{}, fleet.OrNoSuch(err, "pool", name)
	}
	statuses, err := v.statuses(ctx, *pool)
	if err != nil {
		return model.PoolStatus{}, err
	}
	return statuses[0], nil
}

func (v *Pools) statuses(ctx context.Context, pools ...store.Pool) ([]model.PoolStatus, error) {
	hosts, err := v.db.Hosts.Count(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := v.db.Tasks.Count(ctx)
	statuses := make([]model.PoolStatus, len(pools))
	for i, pool := range pools {
		statuses[i] = model.PoolStatus{Name: pool.Name, Settings: pool.Settings, Deleting: pool.Deleting, Hosts: hosts.Of(pool.Name), Tasks: tasks.Of(pool.Name)}
		statuses[i].HourlySpend, statuses[i].Trouble = float64(pool.Spend)/1e6, pool.Trouble.Trouble
		statuses[i].Backoffs = slices.DeleteFunc(pool.Trouble.Backoffs, func(b model.Backoff) bool { return v.clock.Now().After(b.Until) })
	}
	return statuses, err
}
