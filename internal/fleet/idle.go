package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// IdleInput loads what idle-submit decides from.
func (f *Fleet) IdleInput(ctx context.Context, pool string) (scheduler.IdleInput, error) {
	in := scheduler.IdleInput{Now: time.Now(), Pool: pool, Pools: map[string]*model.Pool{}}
	settings, err := f.Settings(ctx)
	if err != nil {
		return in, err
	}
	for name, settled := range settings.Pools {
		if !settings.deleting[name] {
			in.Pools[name] = settled
		}
	}
	if in.Hosts, err = f.store.LiveHosts(ctx, pool); err != nil {
		return in, err
	}
	lanes, err := f.lanes(ctx, settings)
	if err != nil {
		return in, err
	}
	heads := laneHeads(lanes)
	users, err := f.users(ctx, settings, heads)
	in.Waiting = scheduler.WithinLimits(heads, users)
	return in, err
}

// SubmitIdle applies a plan. A host gets its orders only if it is as the plan saw it.
func (f *Fleet) SubmitIdle(ctx context.Context, name string, plan scheduler.IdlePlan) (Applied, error) {
	var reads store.Reads
	for _, order := range plan.Orders {
		reads.Hosts = append(reads.Hosts, order.Host)
	}
	return writeFor(ctx, f, reads, func(c change, applied *Applied) error {
		var h *record.Host
		for i, order := range plan.Orders {
			if i == 0 || order.Host != plan.Orders[i-1].Host {
				h = c.unchanged(order.Verdict, applied)
			}
			if pool := c.Pools.Get(name); h != nil && pool != nil && !pool.Deleting {
				t := c.queueIdle(h, pool, order)
				applied.did("submit", t.ID, t.Name+": "+order.Reason)
			}
		}
		for _, unwanted := range plan.Cancel {
			if t := c.Tasks.Get(unwanted.Task); t != nil && !t.State.Final() {
				c.cancel(t, unwanted.Reason)
				applied.did("cancel", t.ID, unwanted.Reason)
			}
		}
		return nil
	})
}

func (c change) queueIdle(h *record.Host, pool *store.Pool, order scheduler.IdleOrder) *record.Task {
	template := order.Template
	t := newTask(c, model.TaskSpec{
		Name: template.Name, Command: template.Command, Env: template.Env, Resources: template.Resources,
		Timeout: template.Timeout, Boot: template.Boot, Pin: template.Pin, Retries: new(0),
	}, model.IdleUser, &pool.Settings)
	t.Idle, t.ForHost = true, h.ID
	c.Pools.Save(pool.Name, pool) // so that this conflicts with the pool's removal
	c.setTaskState(t, model.TaskQueued, order.Reason)

	// Records of removed templates go, or a host would collect them for ever.
	h.IdleRuns = slices.DeleteFunc(h.IdleRuns, func(run model.IdleRun) bool {
		listed := slices.ContainsFunc(pool.Settings.IdleTasks, func(t model.IdleTemplate) bool { return t.Name == run.Template })
		return run.Task == "" && (run.Pool == pool.Name && !listed || !h.Serves(run.Pool))
	})
	i := slices.IndexFunc(h.IdleRuns, func(run model.IdleRun) bool { return run.Pool == pool.Name && run.Template == t.Name })
	if i < 0 {
		i, h.IdleRuns = len(h.IdleRuns), append(h.IdleRuns, model.IdleRun{Pool: pool.Name, Template: t.Name})
	}
	h.IdleRuns[i].Task, h.IdleRuns[i].QueuedAt = t.ID, c.Now
	c.Hosts.Save(h.ID, h)
	return t
}

// idleEnded notes how an idle task fared. One that was pre-empted or cancelled has neither failed nor had its run.
func (c change) idleEnded(t *record.Task) {
	h := c.Hosts.Get(t.ForHost)
	if h == nil {
		return
	}
	i := slices.IndexFunc(h.IdleRuns, func(run model.IdleRun) bool { return run.Task == t.ID })
	if i < 0 {
		return
	}
	run := &h.IdleRuns[i]
	run.Task = ""
	switch t.State {
	case model.TaskSucceeded:
		run.EndedAt, run.Failures = c.Now, 0
	case model.TaskFailed:
		run.EndedAt, run.Failures = c.Now, run.Failures+1
	}
	c.Hosts.Save(h.ID, h)
	c.supplyChanged(h)
}

// cancelIdleWork ends all of a host's idle tasks, queued ones too.
func (c change) cancelIdleWork(h *record.Host, reason string) {
	for _, run := range h.IdleRuns {
		if run.Task == "" {
			continue
		}
		if t := c.Tasks.Get(run.Task); t != nil {
			c.cancel(t, reason)
		}
	}
}

// startable leaves out the assignments that wait for their parameters, or for pre-empted work to exit.
func startable(h *record.Host, absent []record.Assignment) []record.Assignment {
	room, yielding, entangled := h.Capacity, false, false
	for _, a := range h.Work {
		room, yielding = room.Minus(a.Resources), yielding || a.Yielding()
		// With pins or plug-ins, enough room is not yet the right room.
		entangled = entangled || a.Pin.Pinned() || len(a.Runtime.Sections) > 0
	}
	for _, a := range absent {
		room = room.Plus(a.Resources)
	}
	return slices.DeleteFunc(absent, func(a record.Assignment) bool {
		if a.Stop != "" || a.Unrecorded {
			return false // it is not started, but asked after
		}
		fits := room.Holds(a.Resources) && !entangled
		room = room.Minus(a.Resources)
		return a.Runtime.Version == 0 || yielding && !fits
	})
}
