package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

const (
	dispatchBatch = 500
	// A queue no longer than this is read in one query.
	shortQueue = 64
	// Notices wake dispatch. This covers one that was lost.
	dispatchInterval = 5 * time.Second
	dispatchTimeout  = 30 * time.Second
)

func (f *Fleet) wakeDispatch() { signal(f.dispatchDue) }

// RunDispatch gives tasks to hosts until the context ends.
func (f *Fleet) RunDispatch(ctx context.Context) {
	for {
		round, cancel := context.WithTimeout(ctx, dispatchTimeout)
		_, err := f.Dispatch(round)
		cancel()
		grip.WarningWhen(ctx, err != nil && ctx.Err() == nil, message.WrapError(err, message.Fields{"message": "dispatch failed, and will be tried again"}))
		select {
		case <-ctx.Done():
			return
		case <-f.dispatchDue:
		case <-time.After(dispatchInterval):
		}
	}
}

// Dispatch runs one round, and returns how many tasks it assigned.
func (f *Fleet) Dispatch(ctx context.Context) (int, error) {
	placements, err := f.planDispatch(ctx)
	if err != nil {
		return 0, err
	}
	assigned, err := f.Assign(ctx, placements)
	if err == nil && (assigned < len(placements) || assigned == dispatchBatch) {
		f.wakeDispatch()
	}
	return assigned, err
}

func (f *Fleet) planDispatch(ctx context.Context) ([]scheduler.Placement, error) {
	settings, err := f.Settings(ctx)
	if err != nil || time.Now().Before(settings.SettlesAt) {
		return nil, err
	}
	in, err := f.dispatchInput(ctx, settings)
	for err == nil && len(in.Hosts) > 0 {
		plan := scheduler.Dispatch(in)
		if len(plan.Shallow) == 0 {
			return plan.Placements, nil
		}
		err = f.deepen(ctx, settings, &in, plan.Shallow)
	}
	return nil, err
}

func (f *Fleet) dispatchInput(ctx context.Context, settings *Settings) (scheduler.DispatchInput, error) {
	in := scheduler.DispatchInput{Now: time.Now(), Limit: dispatchBatch}
	var err error
	if in.Lanes, err = f.lanes(ctx, settings); err != nil || len(in.Lanes) == 0 {
		return in, err
	}
	heads, pools := laneHeads(in.Lanes), map[string]bool{}
	for i := range heads {
		pools[heads[i].Pool], pools[heads[i].Overflow] = true, true
	}
	if in.Hosts, err = f.store.HostsWithRoom(ctx, slices.Collect(maps.Keys(pools))); err != nil || len(in.Hosts) == 0 {
		return in, err
	}
	if in.Groups, err = f.groups(ctx, heads, nil); err != nil {
		return in, err
	}
	in.Users, err = f.users(ctx, settings, heads)
	return in, err
}

func laneHeads(lanes []scheduler.Lane) []scheduler.Task {
	heads := make([]scheduler.Task, len(lanes))
	for i, lane := range lanes {
		heads[i] = lane.Tasks[0]
	}
	return heads
}

// lanes reads a short queue whole, and of a long one the head of each lane that the first read did not reach.
func (f *Fleet) lanes(ctx context.Context, settings *Settings) ([]scheduler.Lane, error) {
	queued, err := f.store.FirstQueued(ctx, shortQueue)
	var lanes []scheduler.Lane
	for i, task := range settings.views(queued) {
		if i == 0 || queued[i].Lane != queued[i-1].Lane {
			lanes = append(lanes, scheduler.Lane{Key: queued[i].Lane})
		}
		last := &lanes[len(lanes)-1]
		last.Tasks = append(last.Tasks, task)
	}
	if err != nil || len(queued) < shortQueue {
		return lanes, err
	}
	last := &lanes[len(lanes)-1]
	last.More = true
	heads, err := f.store.LaneHeads(ctx, last.Key)
	tasks := settings.views(heads)
	for i := range heads {
		lanes = append(lanes, scheduler.Lane{Key: heads[i].Lane, Tasks: tasks[i : i+1], More: true})
	}
	return lanes, err
}

// deepen reads further into the lanes that the plan ran out of.
func (f *Fleet) deepen(ctx context.Context, settings *Settings, in *scheduler.DispatchInput, shallow []string) error {
	for i := range in.Lanes {
		lane := &in.Lanes[i]
		if !slices.Contains(shallow, lane.Key) {
			continue
		}
		depth := min(8*len(lane.Tasks), dispatchBatch+1)
		front, err := f.store.LaneFront(ctx, lane.Key, depth)
		if err != nil {
			return err
		}
		lane.Tasks, lane.More = settings.views(front), len(front) == depth
	}
	in.Lanes = slices.DeleteFunc(in.Lanes, func(lane scheduler.Lane) bool { return len(lane.Tasks) == 0 })
	return nil
}

// Assign makes the placements that still hold, and returns how many did. It asks whether the task still fits rather
// than whether the host is unchanged, or a busy host whose tasks keep ending would never be given more.
func (f *Fleet) Assign(ctx context.Context, placements []scheduler.Placement) (int, error) {
	if len(placements) == 0 {
		return 0, nil
	}
	settings, err := f.Settings(ctx)
	if err != nil {
		return 0, err
	}
	var reads store.Reads
	for _, p := range placements {
		reads.Tasks, reads.Hosts = append(reads.Tasks, p.Task), append(reads.Hosts, p.Host)
	}
	return writeFor(ctx, f, reads, func(c change, assigned *int) error {
		given := map[*record.Host]bool{}
		for _, p := range placements {
			t, h := c.Tasks.Get(p.Task), c.Hosts.Get(p.Host)
			if t == nil || h == nil || t.State != model.TaskQueued {
				continue
			}
			if grant, ok := c.makeRoom(settings, h, t); ok {
				c.assign(t, h, grant, p.Reason)
				given[h], *assigned = true, *assigned+1
			}
		}
		for h := range given {
			c.leaveUnusedGroups(h)
			c.remap(h, nil)
		}
		return nil
	})
}

// makeRoom reports whether the host can take the task, and if so pre-empts the idle work that is in the way.
func (c change) makeRoom(settings *Settings, h *record.Host, t *record.Task) (scheduler.Grant, bool) {
	if share := settings.Share(t.User); share.MaxSlots > 0 && !t.Idle {
		if user := schedulerUser(c.user(t.User), share, c.Now); !user.HasRoomFor(t.Slots) {
			return scheduler.Grant{}, false
		}
	}
	var group scheduler.Group
	if t.Group != "" {
		group = schedulerGroup(c.Groups.Get(t.Group))
	}
	grant, ok := scheduler.Admit(h, new(settings.view(t)), group)
	for _, id := range grant.Preempt {
		if idle := c.Tasks.Get(id); idle != nil {
			c.cancel(idle, fmt.Sprintf("pre-empted by %s of %s", t.ID, t.User))
		}
	}
	return grant, ok
}
