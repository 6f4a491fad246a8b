package fleet

import (
	"cmp"
	"context"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// Scaling applies the plans of allocate and drawdown.
type Scaling struct{ *shared }

// Order stores an intent for each host to launch, unless another order or a change of settings has overtaken the plan.
func (f *Scaling) Order(ctx context.Context, s *Snapshot, launches []scheduler.Launch) (Applied, error) {
	total := 0
	for _, launch := range launches {
		total += launch.Count
	}
	return WriteFor(ctx, f.Writer, store.Reads{Creates: total}, func(tx Tx, applied *Applied) error {
		pool := tx.Pools.Get(s.Pool.Name)
		if pool == nil || pool.Epoch != s.Epoch {
			applied.Conflicts = total
			return nil
		}
		pool.Epoch++
		for _, launch := range launches {
			for range launch.Count {
				spend, limit := pool.Spend+record.Micros(launch.Size.Price), pool.Settings.MaxHourlySpend
				if pool.Billed >= pool.Settings.MaxHosts || limit > 0 && spend > record.Micros(limit) {
					applied.Conflicts++
					continue
				}
				h := newCloudHost(tx, tx.NewID(store.HostID), &pool.Settings, launch.Size)
				h.Location = launch.Location
				tx.SetHostState(h, model.HostIntent, launch.Reason)
				applied.Add("order", h.ID, launch.Size.Name+": "+launch.Reason)
			}
		}
		return nil
	})
}

func newCloudHost(tx Tx, id string, pool *model.Pool, size model.Size) *record.Host {
	return &record.Host{
		ID: id, Pool: pool.Name, Pools: []string{pool.Name}, Labels: pool.Labels,
		Size: size.Name, Price: size.Price, Capacity: size.Resources, CreatedAt: tx.Now,
		Type: cmp.Or(size.Type, size.Name), Market: size.Market, Image: cloud.TargetOf(pool).Image, SingleUse: pool.SingleUse,
	}
}

// Drain takes hosts out of service, to be replaced. What they are running goes on, so it is no matter if they have
// changed since the plan.
func (f *Scaling) Drain(ctx context.Context, hosts []scheduler.Verdict) (Applied, error) {
	return WriteFor(ctx, f.Writer, verdictReads(hosts), func(tx Tx, applied *Applied) error {
		for _, v := range hosts {
			if h := tx.Hosts.Get(v.Host); h != nil && h.State == model.HostRunning && !h.Draining && !h.Kept {
				tx.drain(h, v.Reason)
				applied.Add("drain", h.ID, v.Reason)
			}
		}
		return nil
	})
}

// Retire decommissions hosts until the pool is down to the cap. It counts by the pool's counter, so two drawdowns at
// once retire no more than one would, and it passes over any host that has changed at all.
func (f *Scaling) Retire(ctx context.Context, s *Snapshot, plan scheduler.DrawdownPlan, limit int) (Applied, error) {
	reads := verdictReads(plan.Drained, plan.Retire[:min(plan.Budget, len(plan.Retire))])
	return WriteFor(ctx, f.Writer, reads, func(tx Tx, applied *Applied) error {
		pool := tx.Pools.Get(s.Pool.Name)
		if pool == nil || pool.Epoch != s.Epoch || tx.Settings().Paused {
			applied.Conflicts = len(reads.Hosts)
			return nil
		}
		retire := func(v scheduler.Verdict) {
			if h := tx.unchanged(v, applied); h != nil {
				tx.retire(h, v.Reason)
				applied.Add("retire", h.ID, v.Reason)
			}
		}
		for _, v := range plan.Drained {
			retire(v)
		}
		floor := limit
		if !pool.Deleting {
			floor = max(limit, s.Pool.MinHosts)
		}
		for _, v := range plan.Retire {
			if pool.Up > floor {
				retire(v)
			}
		}
		return nil
	})
}
