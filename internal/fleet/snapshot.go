package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// Snapshot is a pool at one moment.
type Snapshot struct {
	scheduler.Snapshot
	// Epoch is the pool's. A plan made from the snapshot is void once it has moved on.
	Epoch  int64
	Paused bool
	// SettlesAt is when hosts may be ordered again after a restore.
	SettlesAt time.Time
	// Recheck is when its demand may change though nothing happens.
	Recheck time.Time
	// Waiting is Queue with the tasks that their users' limits hold back.
	Waiting []scheduler.Task
}

// Snapshot loads what allocate and drawdown decide from.
func (f *Fleet) Snapshot(ctx context.Context, name string) (*Snapshot, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Paused: settings.Paused, SettlesAt: settings.SettlesAt}
	// As precise as stored times, which the forecast compares with it.
	s.Now = time.Now().Truncate(time.Millisecond)
	err = f.store.Consistently(ctx, func(ctx context.Context) error {
		pool, err := f.store.Pool(ctx, name)
		if err != nil {
			return orNoSuch(err, "pool", name)
		}
		s.Pool, s.Deleting, s.Epoch = pool.Settings, pool.Deleting, pool.Epoch
		s.Trouble = pool.Trouble
		if err := s.applySchedule(); err != nil {
			return err
		}
		if s.Hosts, err = f.store.LiveHosts(ctx, name); err != nil {
			return err
		}
		return f.loadDemand(ctx, s, settings)
	})
	return s, err
}

// loadDemand loads the pool's own queue, and what the static pools that overflow into it cannot start soon.
func (f *Fleet) loadDemand(ctx context.Context, s *Snapshot, settings *Settings) (err error) {
	if s.Queue, err = f.queue(ctx, settings, s.Pool.Name); err != nil {
		return err
	}
	for _, pool := range settings.Pools {
		if pool.Overflow != s.Pool.Name {
			continue
		}
		overflow, next, err := f.overflow(ctx, settings, pool, s.Now)
		if err != nil {
			return err
		}
		s.Queue, s.Recheck = append(s.Queue, overflow...), scheduler.SoonerOf(s.Recheck, next)
		sortQueue(s.Queue)
	}
	s.Waiting = s.Queue
	if s.Queue, err = f.withinLimits(ctx, settings, s.Queue); err != nil {
		return err
	}
	if slices.ContainsFunc(s.Queue, func(t scheduler.Task) bool { return t.Pin.Pinned() }) {
		if s.Layouts, err = f.store.Layouts(ctx, &s.Pool); err != nil {
			return err
		}
	}
	if s.Groups, err = f.groups(ctx, s.Queue, s.Hosts); err != nil || s.Pool.Policy == model.PolicyReactive {
		return err
	}
	if err := f.loadRunTimes(ctx, &s.Snapshot); err != nil || s.Pool.Policy != model.PolicyForecast {
		return err
	}
	return f.loadForecast(ctx, &s.Snapshot)
}

func (f *Fleet) overflow(ctx context.Context, settings *Settings, pool *model.Pool, now time.Time) (_ []scheduler.Task, next time.Time, err error) {
	s := scheduler.Snapshot{Now: now, Pool: *pool}
	if s.Queue, err = f.queue(ctx, settings, pool.Name); err != nil || len(s.Queue) == 0 {
		return nil, next, err
	}
	if s.Hosts, err = f.store.LiveHosts(ctx, pool.Name); err != nil {
		return nil, next, err
	}
	if s.Queue, err = f.withinLimits(ctx, settings, scheduler.Runnable(s.Queue, s.Hosts, settings.Pool(pool.Overflow))); err != nil {
		return nil, next, err
	}
	err = f.loadRunTimes(ctx, &s)
	tasks, next := scheduler.Overflow(s)
	return tasks, next, err
}

func (f *Fleet) queue(ctx context.Context, settings *Settings, pool string) ([]scheduler.Task, error) {
	queued, err := f.store.Queue(ctx, pool)
	tasks := settings.views(queued)
	sortQueue(tasks)
	return tasks, err
}

// withinLimits leaves out what users' limits hold back.
func (f *Fleet) withinLimits(ctx context.Context, settings *Settings, tasks []scheduler.Task) ([]scheduler.Task, error) {
	if len(settings.Users) == 0 {
		return tasks, nil
	}
	users, err := f.users(ctx, settings, tasks)
	return scheduler.WithinLimits(tasks, users), err
}

func sortQueue(tasks []scheduler.Task) {
	slices.SortFunc(tasks, func(a, b scheduler.Task) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
	})
}

func (f *Fleet) loadRunTimes(ctx context.Context, s *scheduler.Snapshot) (err error) {
	names := map[string]bool{}
	for i := range s.Queue {
		names[s.Queue[i].Name] = true
	}
	for i := range s.Hosts {
		for _, a := range s.Hosts[i].Work {
			names[a.Name] = true
		}
	}
	s.RunTimes, err = f.store.RunTimes(ctx, s.Pool.Name, slices.Collect(maps.Keys(names)))
	return err
}

// groups loads the groups that the tasks and hosts are in.
func (f *Fleet) groups(ctx context.Context, tasks []scheduler.Task, hosts []record.Host) (map[string]scheduler.Group, error) {
	groups := map[string]scheduler.Group{}
	for i := range tasks {
		if id := tasks[i].Group; id != "" {
			groups[id] = scheduler.Group{}
		}
	}
	for i := range hosts {
		for _, g := range hosts[i].Groups {
			groups[g.ID] = scheduler.Group{}
		}
	}
	stored, err := f.store.Groups(ctx, slices.Collect(maps.Keys(groups)))
	for i := range stored {
		groups[stored[i].ID] = schedulerGroup(&stored[i])
	}
	return groups, err
}

// views turns stored tasks into the scheduler's.
func (s *Settings) views(queued []store.Queued) []scheduler.Task {
	tasks := make([]scheduler.Task, len(queued))
	for i, q := range queued {
		pool := s.Pool(q.Pool)
		tasks[i] = scheduler.Task{
			ID: q.ID, Name: q.Name, ReadyAt: q.ReadyAt, Overflow: pool.Overflow, Kernel: scheduler.KernelFor(pool, q.Boot), Placement: pool.Placement,
			Shape: record.Shape{Pool: q.Pool, User: q.User, Group: q.Group, Priority: q.Priority, Resources: q.Resources, Selector: q.Selector, Slots: q.Slots, ForHost: q.ForHost, Pin: q.Pin},
		}
	}
	return tasks
}

func (s *Settings) view(t *record.Task) scheduler.Task {
	return s.views([]store.Queued{store.QueuedOf(t)})[0]
}
