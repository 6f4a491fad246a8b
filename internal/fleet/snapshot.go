package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/scheduler"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Snapshot is a pool at one moment.
type Snapshot struct {
	scheduler.Snapshot
	// Epoch is the pool's. A plan made from the snapshot is void once it has moved on.
	Epoch  int64
	Paused bool
}

// Snapshot loads what allocate and drawdown decide from.
func (f *Fleet) Snapshot(ctx context.Context, name string) (*Snapshot, error) {
	settings, err := f.Settings(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Paused: settings.Paused}
	s.Now = time.Now()
	err = f.store.Consistently(ctx, func(ctx context.Context) error {
		pool, err := f.store.Pool(ctx, name)
		if err != nil {
			return orNoSuch(err, "pool", name)
		}
		s.Pool, s.Deleting, s.Epoch = pool.Settings, pool.Deleting, pool.Epoch
		if s.Hosts, err = f.store.LiveHosts(ctx, name); err != nil {
			return err
		}
		return f.loadQueue(ctx, &s.Snapshot)
	})
	return s, err
}

func (f *Fleet) loadQueue(ctx context.Context, s *scheduler.Snapshot) error {
	queued, err := f.store.Queue(ctx, s.Pool.Name)
	if err != nil {
		return err
	}
	s.Queue = schedulerTasks(queued)
	slices.SortStableFunc(s.Queue, func(a, b scheduler.Task) int { return cmp.Compare(b.Priority, a.Priority) })

	names, groupIDs := map[string]bool{}, map[string]bool{}
	for i := range queued {
		names[queued[i].Name], groupIDs[queued[i].Group] = true, true
	}
	if s.Groups, err = f.groups(ctx, slices.Collect(maps.Keys(groupIDs)), s.Hosts); err != nil || s.Pool.Policy == model.PolicyReactive {
		return err
	}
	for i := range s.Hosts {
		for _, a := range s.Hosts[i].Work {
			names[a.Name] = true
		}
	}
	s.RunTimes, err = f.store.RunTimes(ctx, s.Pool.Name, slices.Collect(maps.Keys(names)))
	return err
}

// groups loads the groups with these ids, and those that the hosts are in.
func (f *Fleet) groups(ctx context.Context, ids []string, hosts []model.Host) (map[string]scheduler.Group, error) {
	for i := range hosts {
		for _, g := range hosts[i].Groups {
			ids = append(ids, g.ID)
		}
	}
	stored, err := f.store.Groups(ctx, slices.DeleteFunc(ids, func(id string) bool { return id == "" }))
	groups := make(map[string]scheduler.Group, len(stored))
	for i := range stored {
		groups[stored[i].ID] = schedulerGroup(&stored[i])
	}
	return groups, err
}

func schedulerTasks(queued []store.Queued) []scheduler.Task {
	tasks := make([]scheduler.Task, len(queued))
	for i, q := range queued {
		tasks[i] = scheduler.Task{
			ID: q.ID, Name: q.Name, Pool: q.Pool, User: q.User, Group: q.Group,
			Priority: q.Priority, Resources: q.Resources, Selector: q.Selector, ReadyAt: q.ReadyAt,
		}
	}
	return tasks
}

func schedulerTask(t *model.Task) *scheduler.Task {
	return &scheduler.Task{
		ID: t.ID, Name: t.Name, Pool: t.Pool, User: t.User, Group: t.Group,
		Priority: t.Priority, Resources: t.Resources, Selector: t.Selector, ReadyAt: t.ReadyAt,
	}
}
