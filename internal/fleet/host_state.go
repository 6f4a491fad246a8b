package fleet

import (
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// setHostState is the only place where a host's state changes, and so keeps its pool's counters. A new host has
// no state yet.
func (c change) setHostState(h *record.Host, state model.HostState, reason string) {
	c.accrue(h)
	billed := func(s model.HostState) bool { return s != "" && s != model.HostTerminated }
	if pool := c.Pools.Get(h.Pool); pool != nil && !h.Physical {
		pool.Billed += count(billed(state)) - count(billed(h.State))
		pool.Spend += scheduler.Micros(h.Price) * int64(count(billed(state))-count(billed(h.State)))
		pool.Up += count(state.Up()) - count(h.State.Up())
		c.Pools.Save(pool.Name, pool)
		if pool.Deleting && pool.Billed == 0 {
			c.Prompt(model.JobReconcile, pool.Name)
		}
	}
	if state == model.HostRunning || state == model.HostQuarantined {
		h.ServingAt = c.Now
	}
	h.State, h.Reason = state, reason
	c.Hosts.Save(h.ID, h)
	c.Record("host."+string(state), h.ID, h.Pool, reason)
	switch state {
	case model.HostIntent:
		c.Prompt(model.JobLaunch, h.Pool)
	case model.HostDecommissioned:
		h.RetiredAt = c.Now
		c.Prompt(model.JobTerminate, h.Pool)
		c.supplyChanged(h)
	case model.HostTerminated:
		h.TerminatedAt, h.Groups = c.Now, nil
		c.supplyChanged(h)
	case model.HostRunning:
		// Reconcile names its own next run, by the heartbeats that it now has to watch.
		c.Prompt(model.JobReconcile, h.Pool)
		c.supplyChanged(h)
	case model.HostUnreachable, model.HostQuarantined:
		c.supplyChanged(h)
	}
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (c change) supplyChanged(h *record.Host) {
	c.WakeDispatch()
	for _, name := range h.Pools {
		c.Prompt(model.JobAllocate, name)
	}
	c.promptIdleSubmit(h)
}

func (c change) promptIdleSubmit(h *record.Host) {
	if !h.Physical || !h.TakesWork() || h.Busy() {
		return
	}
	for _, name := range h.Pools {
		if pool := c.Pools.Get(name); pool != nil && len(pool.Settings.IdleTasks) > 0 {
			c.Prompt(model.JobIdleSubmit, name)
		}
	}
}

// hold charges an attempt to a host, once: after a restore, a host may be given the very attempt that it runs unrecorded.
func (c change) hold(h *record.Host, a record.Assignment) {
	c.accrue(h)
	if i := h.WorkIndex(a.Task, a.Attempt); i >= 0 {
		h.Work = slices.Delete(h.Work, i, i+1)
	}
	a.AssignedAt = c.Now
	if h.Work = append(h.Work, a); !a.Idle {
		h.IdleSince = time.Time{}
	}
	c.Hosts.Save(h.ID, h)
}

// release undoes hold.
func (c change) release(h *record.Host, task string, attempt int) {
	i := h.WorkIndex(task, attempt)
	if i < 0 {
		return
	}
	if a := &h.Work[i]; a.Pin.Pinned() || len(a.Runtime.Sections) > 0 {
		c.Prompt(model.JobRemap, h.Pool)
	}
	c.accrue(h)
	h.Work = slices.Delete(h.Work, i, i+1)
	h.TasksRun++
	if h.MAC != "" && h.BootID == bootKey(task, attempt) {
		h.BootID, h.LaunchedAt = "", c.Now
	}
	if !h.Busy() && h.IdleSince.IsZero() {
		h.IdleSince = c.Now
	}
	c.Hosts.Save(h.ID, h)
	c.supplyChanged(h)
}

// evict takes everything off a host that can no longer be trusted to finish it.
func (c change) evict(h *record.Host, reason string) {
	for _, a := range slices.Clone(h.Work) {
		c.loseAttempt(h, a, reason)
	}
	c.cancelIdleWork(h, reason)
	for _, g := range slices.Clone(h.Groups) {
		c.leaveGroup(h, g.ID, reason)
	}
	h.Groups = nil
	c.Hosts.Save(h.ID, h)
}

func (c change) loseAttempt(h *record.Host, a record.Assignment, reason string) {
	if t := c.current(h, a.Task, a.Attempt); t != nil {
		if h.MAC != "" {
			c.blameTemplate(h, t)
		}
		c.endAttempt(t, ending{outcome: model.OutcomeLost, reason: "host " + h.ID + " was lost: " + reason, at: c.Now})
	} else {
		c.release(h, a.Task, a.Attempt)
	}
}

// current returns the task if this attempt, on this host, is the one that counts.
func (c change) current(h *record.Host, task string, attempt int) *record.Task {
	t := c.Tasks.Get(task)
	if t == nil || !t.State.OnHost() || t.Host != h.ID || len(t.Attempts) != attempt {
		return nil
	}
	return t
}

// retire decommissions a host that has no work. Its groups' teardowns still run.
func (c change) retire(h *record.Host, reason string) {
	for _, g := range slices.Clone(h.Groups) {
		c.leaveGroup(h, g.ID, "the host is being retired")
	}
	c.setHostState(h, model.HostDecommissioned, reason)
}
