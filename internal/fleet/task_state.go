package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// setTaskState is the only place where a task's state changes.
func (c change) setTaskState(t *record.Task, state model.TaskState, reason string) {
	c.account(t, state)
	t.State, t.Reason = state, reason
	c.Tasks.Save(t.ID, t)
	c.Record("task."+string(state), t.ID, t.Pool, reason)
	if state == model.TaskQueued {
		t.ReadyAt = c.Now
		c.WakeDispatch()
	}
	if t.Origin != nil {
		c.followRunner(t)
	}
	// Allocate may launch ahead for a blocked task.
	if state == model.TaskQueued || state == model.TaskBlocked {
		c.Prompt(model.JobAllocate, t.Pool)
	}
}

// assign starts a new attempt on a host that has room for it.
func (c change) assign(t *record.Task, h *record.Host, grant scheduler.Grant, reason string) {
	attempt := model.Attempt{Number: len(t.Attempts) + 1, Host: h.ID, AssignedAt: c.Now, Slots: t.Slots}
	if !t.Resources.Holds(grant.Charge) {
		if pool := c.Pools.Get(t.Pool); pool != nil {
			attempt.Slots = max(t.Slots, grant.Charge.Slots(pool.Settings.Slot))
		}
	}
	t.Attempts, t.Host, t.ExitCode, t.StartedAt = append(t.Attempts, attempt), h.ID, nil, time.Time{}
	c.setTaskState(t, model.TaskAssigned, fmt.Sprintf("given to %s: %s", h.ID, reason))
	c.hold(h, record.Assignment{
		Task: t.ID, Attempt: attempt.Number, Name: t.Name, User: t.User, Group: t.Group, Idle: t.Idle, Resources: grant.Charge,
		ReadyAt: t.ReadyAt, Pin: t.Pin, Zones: grant.Zones, Assumed: t.Pin.Pinned(), Runtime: record.Runtime{Sections: t.Plugins},
	})
	if t.Pin.Pinned() {
		c.Prompt(model.JobRemap, h.Pool) // which watches the reservation's deadline
	}
	if h.SingleUse && !h.Draining {
		c.drain(h, "it is single-use, and has been given "+t.ID)
	}
	if t.Group != "" {
		c.enterGroup(h, t.Group)
	}
}

// holdTask says, once, why an assigned task does not start.
func (c change) holdTask(t *record.Task, why string) {
	if reason := clip("held on " + t.Host + ": " + why); t.Reason != reason && !t.Cancelling {
		t.Reason = reason
		c.Tasks.Save(t.ID, t)
		c.Record("task.held", t.ID, t.Pool, reason)
	}
}

// ending is how an attempt ended.
type ending struct {
	outcome  model.Outcome
	exitCode *int
	reason   string
	at       time.Time
}

// endAttempt frees the room of a task's current attempt, and finishes or requeues the task.
func (c change) endAttempt(t *record.Task, end ending) {
	attempt := t.Current()
	attempt.Outcome, attempt.Reason, attempt.EndedAt = end.outcome, end.reason, end.at
	t.ExitCode = end.exitCode
	reclaimed := false
	if h := c.Hosts.Get(attempt.Host); h != nil {
		reclaimed = h.Reclaimed
		c.release(h, t.ID, attempt.Number)
		// Last, since a quarantine cancels idle work, which this task may be.
		defer c.judgeHost(h, end)
	}
	switch {
	case end.outcome == model.OutcomeExited && end.exitCode != nil && *end.exitCode == 0:
		c.LearnRunTime(t.Pool, t.Name, end.at.Sub(attempt.StartedAt))
		c.finish(t, model.TaskSucceeded, end.reason)
	case t.Cancelling:
		c.finish(t, model.TaskCancelled, t.Reason)
	case end.outcome == model.OutcomeExited || end.outcome == model.OutcomeTimedOut || end.outcome == model.OutcomeOutOfMemory || end.outcome == model.OutcomeSetupFailed:
		c.finish(t, model.TaskFailed, end.reason)
	case t.Idle && end.outcome != model.OutcomeHostError:
		c.finish(t, model.TaskCancelled, end.reason)
	case reclaimed && t.Retries > 0: // with none, it must run at most once
		c.requeue(t, end.reason+"; its host was taken back, which uses no retry")
	case t.RetriesUsed >= t.Retries:
		c.finish(t, model.TaskFailed, fmt.Sprintf("%s, and it has no retry left (retries is %d)", end.reason, t.Retries))
	default:
		t.RetriesUsed++
		c.requeue(t, fmt.Sprintf("%s; retry %d of %d", end.reason, t.RetriesUsed, t.Retries))
	}
}

func (c change) requeue(t *record.Task, reason string) {
	t.Host, t.ExitCode, t.StartedAt = "", nil, time.Time{}
	c.setTaskState(t, model.TaskQueued, reason)
}

// finish gives a task that holds no room its final state, and releases or skips all that waits for it.
func (c change) finish(t *record.Task, state model.TaskState, reason string) {
	c.conclude(t, state, reason)
	for wave := []*record.Task{t}; len(wave) > 0; {
		var dependents []string
		for _, parent := range wave {
			dependents = append(dependents, parent.Dependents...)
		}
		c.Tasks.Load(dependents...)
		var skipped []*record.Task
		for _, parent := range wave {
			skipped = append(skipped, c.settleDependents(parent)...)
		}
		wave = skipped
	}
}

func (c change) conclude(t *record.Task, state model.TaskState, reason string) {
	if t.State == model.TaskQueued {
		// Demand has fallen, and a host may have been reserved for it.
		c.Prompt(model.JobAllocate, t.Pool)
		c.WakeDispatch()
	}
	t.FinishedAt, t.Cancelling, t.WaitingOn = c.Now, false, nil
	c.setTaskState(t, state, reason)
	if t.Group != "" {
		c.memberEnded(t)
	}
	if t.Idle {
		c.idleEnded(t)
	}
}

func (c change) settleDependents(parent *record.Task) (skipped []*record.Task) {
	for _, id := range parent.Dependents {
		t := c.Tasks.Get(id)
		if t == nil || t.State != model.TaskBlocked || !slices.Contains(t.WaitingOn, parent.ID) {
			continue
		}
		if parent.State != model.TaskSucceeded {
			c.conclude(t, model.TaskSkipped, skipReason(parent))
			skipped = append(skipped, t)
			continue
		}
		t.WaitingOn = slices.DeleteFunc(t.WaitingOn, func(id string) bool { return id == parent.ID })
		if len(t.WaitingOn) == 0 {
			c.setTaskState(t, model.TaskQueued, "its dependencies have succeeded")
		} else {
			t.Reason = blockReason(t)
			c.Tasks.Save(t.ID, t)
		}
	}
	return skipped
}

func skipReason(parent *record.Task) string {
	how := "was " + string(parent.State)
	if parent.State == model.TaskFailed {
		how = "failed"
	}
	return fmt.Sprintf("it depends on %s (%s), which %s", parent.ID, parent.Name, how)
}

func blockReason(t *record.Task) string {
	if others := len(t.WaitingOn) - 1; others > 0 {
		return fmt.Sprintf("waiting for %s and %d more to succeed", t.WaitingOn[0], others)
	}
	return fmt.Sprintf("waiting for %s to succeed", t.WaitingOn[0])
}
