package fleet

import (
	"cmp"
	"context"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// Applied is what came of a plan.
type Applied struct {
	Done      []model.Decision
	Conflicts int
}

func (a *Applied) did(action, subject, reason string) {
	a.Done = append(a.Done, model.Decision{Action: action, Subject: subject, Reason: reason})
}

// Order stores an intent for each host to launch, unless another order or a change of settings has overtaken the plan.
func (f *Fleet) Order(ctx context.Context, s *Snapshot, launches []scheduler.Launch) (Applied, error) {
	total := 0
	for _, launch := range launches {
		total += launch.Count
	}
	return writeFor(ctx, f, store.Reads{Creates: total}, func(c change, applied *Applied) error {
		pool := c.Pools.Get(s.Pool.Name)
		if pool == nil || pool.Epoch != s.Epoch {
			applied.Conflicts = total
			return nil
		}
		pool.Epoch++
		for _, launch := range launches {
			for range launch.Count {
				spend, limit := pool.Spend+scheduler.Micros(launch.Size.Price), pool.Settings.MaxHourlySpend
				if pool.Billed >= pool.Settings.MaxHosts || limit > 0 && spend > scheduler.Micros(limit) {
					applied.Conflicts++
					continue
				}
				h := newCloudHost(c, ids.Host.New(), &pool.Settings, launch.Size)
				h.Location = launch.Location
				c.setHostState(h, model.HostIntent, launch.Reason)
				applied.did("order", h.ID, launch.Size.Name+": "+launch.Reason)
			}
		}
		return nil
	})
}

func newCloudHost(c change, id string, pool *model.Pool, size model.Size) *record.Host {
	return &record.Host{
		ID: id, Pool: pool.Name, Pools: []string{pool.Name}, Labels: pool.Labels,
		Size: size.Name, Price: size.Price, Capacity: size.Resources, CreatedAt: c.Now,
		Type: cmp.Or(size.Type, size.Name), Market: size.Market, Image: cloud.TargetOf(pool).Image, SingleUse: pool.SingleUse,
	}
}

// unchanged returns the host if it is exactly as the scheduler saw it.
func (c change) unchanged(v scheduler.Verdict, applied *Applied) *record.Host {
	if h := c.Hosts.Get(v.Host); h != nil && h.Revision == v.Revision {
		return h
	}
	applied.Conflicts++
	return nil
}

func verdictReads(lists ...[]scheduler.Verdict) store.Reads {
	var reads store.Reads
	for _, list := range lists {
		for _, v := range list {
			reads.Hosts = append(reads.Hosts, v.Host)
		}
	}
	return reads
}

// Drain takes hosts out of service, to be replaced. What they are running goes on, so it is no matter if they have
// changed since the plan.
func (f *Fleet) Drain(ctx context.Context, hosts []scheduler.Verdict) (Applied, error) {
	return writeFor(ctx, f, verdictReads(hosts), func(c change, applied *Applied) error {
		for _, v := range hosts {
			if h := c.Hosts.Get(v.Host); h != nil && h.State == model.HostRunning && !h.Draining && !h.Kept {
				c.drain(h, v.Reason)
				applied.did("drain", h.ID, v.Reason)
			}
		}
		return nil
	})
}

// Retire decommissions hosts until the pool is down to the cap. It counts by the pool's counter, so two drawdowns at
// once retire no more than one would, and it passes over any host that has changed at all.
func (f *Fleet) Retire(ctx context.Context, s *Snapshot, plan scheduler.DrawdownPlan, limit int) (Applied, error) {
	reads := verdictReads(plan.Drained, plan.Retire[:min(plan.Budget, len(plan.Retire))])
	return writeFor(ctx, f, reads, func(c change, applied *Applied) error {
		pool := c.Pools.Get(s.Pool.Name)
		if pool == nil || pool.Epoch != s.Epoch || c.Settings().Paused {
			applied.Conflicts = len(reads.Hosts)
			return nil
		}
		retire := func(v scheduler.Verdict) {
			if h := c.unchanged(v, applied); h != nil {
				c.retire(h, v.Reason)
				applied.did("retire", h.ID, v.Reason)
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
