package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Pools returns a page of pools with their counts.
func (f *Fleet) Pools(ctx context.Context, filter model.Filter) (model.Page[model.PoolStatus], error) {
	page, err := f.store.ListPools(ctx, filter)
	if err != nil {
		return model.Page[model.PoolStatus]{}, err
	}
	statuses, err := f.statuses(ctx, page.Items...)
	return model.Page[model.PoolStatus]{Items: statuses, Next: page.Next}, err
}

// Pool returns one pool with its counts.
func (f *Fleet) Pool(ctx context.Context, name string) (model.PoolStatus, error) {
	pool, err := f.store.Pool(ctx, name)
	if err != nil {
		return model.PoolStatus{}, orNoSuch(err, "pool", name)
	}
	statuses, err := f.statuses(ctx, *pool)
	if err != nil {
		return model.PoolStatus{}, err
	}
	return statuses[0], nil
}

func (f *Fleet) statuses(ctx context.Context, pools ...store.Pool) ([]model.PoolStatus, error) {
	hosts, err := f.store.CountHosts(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := f.store.CountTasks(ctx)
	statuses := make([]model.PoolStatus, len(pools))
	for i, pool := range pools {
		statuses[i] = model.PoolStatus{Name: pool.Name, Settings: pool.Settings, Deleting: pool.Deleting, Hosts: hosts.Of(pool.Name), Tasks: tasks.Of(pool.Name)}
		statuses[i].HourlySpend, statuses[i].Trouble = float64(pool.Spend)/1e6, pool.Trouble.Trouble
		statuses[i].Backoffs = slices.DeleteFunc(pool.Trouble.Backoffs, func(b model.Backoff) bool { return time.Now().After(b.Until) })
	}
	return statuses, err
}

// DeletePool has a pool refuse new tasks. It goes once those that it has have ended, and its hosts with them.
func (f *Fleet) DeletePool(ctx context.Context, caller Caller, name string) (model.PoolStatus, error) {
	status, err := f.Pool(ctx, name)
	if err != nil {
		return status, err
	}
	settings, err := f.Settings(ctx)
	if err != nil {
		return status, err
	}
	for _, other := range settings.Pools {
		if other.Overflow == name {
			return status, Refuse(Conflict, "pool %s overflows into pool %s: change that first", other.Name, name)
		}
	}
	if settings.hasRunnersIn(name) {
		return status, Refuse(Conflict, "github.runners has an entry for pool %s: change that first", name)
	}
	status.Deleting = true
	return status, f.write(ctx, store.Reads{}, func(c change) error {
		pool := c.Pools.Get(name)
		if pool == nil || pool.Deleting {
			return nil
		}
		pool.Deleting = true
		c.poolChanged(pool)
		c.Record("pool.deleting", name, name, "deleted by "+caller.User+": it takes no new tasks, and goes once it has drained")
		c.Prompt(model.JobReconcile, name)
		return nil
	})
}

// RemoveIfDrained takes a deleted pool a step towards its end, and reports whether it has gone. Once its tasks have
// ended its physical machines leave it, and those that serve no other pool are terminated.
func (f *Fleet) RemoveIfDrained(ctx context.Context, name string, hosts []record.Host) (bool, error) {
	err := f.write(ctx, store.Reads{Hosts: hostIDs(hosts)}, func(c change) error {
		if pool := c.Pools.Get(name); pool == nil || !pool.Deleting || c.Settings().Paused || c.PoolHasTasks(name) {
			return nil
		}
		for _, id := range hostIDs(hosts) {
			if h := c.Hosts.Get(id); h != nil && h.Physical && h.Serves(name) && h.State != model.HostTerminated {
				c.leavePool(h, name)
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	return writeFor(ctx, f, store.Reads{}, func(c change, removed *bool) error {
		if pool := c.Pools.Get(name); pool != nil && pool.Deleting && pool.Billed == 0 && !c.PoolInUse(name) {
			c.Pools.Delete(name)
			c.SettingsChanged()
			c.Record("pool.removed", name, name, "it was deleted, and has drained")
			*removed = true
		}
		return nil
	})
}

// DeletionHold says what keeps a deleted pool from going.
func (f *Fleet) DeletionHold(ctx context.Context, name string, hosts []record.Host) (string, error) {
	status, err := f.Pool(ctx, name)
	waiting := status.Tasks[model.TaskQueued] + status.Tasks[model.TaskBlocked]
	held := slices.IndexFunc(hosts, func(h record.Host) bool { return !h.Physical && h.State.Up() && !h.Draining && (h.Kept || h.Cordoned) })
	switch {
	case held >= 0:
		return fmt.Sprintf("the deletion waits for host %s, which is kept or cordoned: drain it", hosts[held].ID), err
	case waiting > 0:
		return fmt.Sprintf("the deletion waits for %d tasks that have not started: cancel them if they never will", waiting), err
	}
	return "", err
}

func (c change) leavePool(h *record.Host, name string) {
	reason := "its pool " + name + " was deleted"
	switch {
	case len(h.Pools) > 1:
		h.Pools = slices.DeleteFunc(h.Pools, func(pool string) bool { return pool == name })
		h.Pool = h.Pools[0]
		c.Hosts.Save(h.ID, h)
		c.Record("host.updated", h.ID, name, reason)
	case !h.Busy():
		c.evict(h, reason)
		c.setHostState(h, model.HostTerminated, reason)
	}
}

// NoteHold stores an event when what a job is holding back in a pool has changed. Empty means nothing is.
func (f *Fleet) NoteHold(ctx context.Context, name string, job model.JobType, hold string) error {
	// The numbers in a sentence, and its plurals, change at every run. Its words change when the cause does.
	words := string(slices.DeleteFunc([]byte(hold), func(b byte) bool { return b >= '0' && b <= '9' || b == 's' }))
	if pool, err := f.store.Pool(ctx, name); err != nil || pool.Holds[job] == words {
		return orNoSuch(err, "pool", name)
	}
	return f.write(ctx, store.Reads{}, func(c change) error {
		pool := c.Pools.Get(name)
		if pool == nil || pool.Holds[job] == words {
			return nil
		}
		if pool.Holds == nil {
			pool.Holds = map[model.JobType]string{}
		}
		pool.Holds[job] = words
		c.Pools.Save(name, pool)
		if hold != "" {
			c.Record("pool.held", name, name, clip(string(job)+": "+hold))
		}
		return nil
	})
}

func hostIDs(hosts []record.Host) []string {
	ids := make([]string, len(hosts))
	for i := range hosts {
		ids[i] = hosts[i].ID
	}
	return ids
}
