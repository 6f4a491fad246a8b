package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/musterfleet/muster/model"
)

// Admit reports whether the host can take the task as both now are, and which idle tasks must give way. The applier
// asks this again inside its transaction.
func Admit(host *model.Host, task *Task, group Group) (preempt []string, ok bool) {
	c := newCandidate(host)
	if host.State != model.HostRunning || !host.Serves(task.Pool) && !host.Serves(task.Overflow) || !c.suits(task, group) || !c.roomFor(task).Holds(task.Resources) {
		return nil, false
	}
	for _, victim := range c.victims(task) {
		preempt = append(preempt, victim.Task)
	}
	return preempt, true
}

func admits(host *model.Host, task *Task, group Group) bool {
	_, ok := Admit(host, task, group)
	return ok
}

// Charge returns what a task takes of a host. A machine that boots for each task gives it everything.
func Charge(host *model.Host, request model.Resources) model.Resources {
	if host.MAC != "" {
		return host.Capacity
	}
	return request
}

// candidate is a host as the placements so far leave it.
type candidate struct {
	host      *model.Host
	free      model.Resources
	available model.Resources // free, and what its idle work holds
	idleWork  []*model.Assignment
	idleSince time.Time // zero while it has a user's task
	busy      bool
	entered   []string // groups
	reserved  bool
}

func newCandidate(host *model.Host) candidate {
	c := candidate{host: host, free: host.Free(), idleSince: host.IdleSince, busy: host.Busy()}
	c.available = c.free
	for i := range host.Work {
		if work := &host.Work[i]; work.Idle && !work.Yielding() {
			c.idleWork, c.available = append(c.idleWork, work), c.available.Plus(work.Resources)
		}
	}
	return c
}

// roomFor is the room that the task may count on: a user's task may have that of idle work.
func (c *candidate) roomFor(task *Task) model.Resources {
	if task.IdleHost != "" {
		return c.free
	}
	return c.available
}

// suits is everything but room.
func (c *candidate) suits(task *Task, group Group) bool {
	if c.reserved || !c.host.Labels.Match(task.Selector) || !bootsAlike(c.host, task) {
		return false
	}
	if c.host.Cordoned || c.host.Draining {
		// A single-host group would have to start again elsewhere, so it finishes here.
		return slices.Contains(c.host.Groups, model.HostGroup{ID: task.Group, SingleHost: true})
	}
	if task.IdleHost != "" {
		return task.IdleHost == c.host.ID && !c.busy
	}
	if task.Group == "" || c.within(task.Group) {
		return true
	}
	tearingDown := slices.ContainsFunc(c.host.Groups, func(g model.HostGroup) bool { return g.ID == task.Group })
	return !tearingDown && (group.MaxHosts == 0 || group.Hosts < group.MaxHosts)
}

// bootsAlike keeps groups off network-booted machines, which keep nothing from one task to the next.
func bootsAlike(host *model.Host, task *Task) bool {
	if host.MAC != "" {
		return task.Kernel != NoKernel && task.Group == ""
	}
	return task.Kernel != OwnKernel
}

func (c *candidate) within(group string) bool {
	return slices.Contains(c.entered, group) ||
		slices.ContainsFunc(c.host.Groups, func(g model.HostGroup) bool { return g.ID == group && g.LeavingAt.IsZero() })
}

// victims returns the idle work that must stop for the task, none of it needlessly. It starts from stopping all, and
// lets off the largest and then the oldest for as long as the task still fits.
func (c *candidate) victims(task *Task) []*model.Assignment {
	if c.free.Holds(task.Resources) {
		return nil
	}
	ranked := slices.SortedFunc(slices.Values(c.idleWork), func(a, b *model.Assignment) int {
		return cmp.Or(compareBulk(b.Resources, a.Resources), a.AssignedAt.Compare(b.AssignedAt), cmp.Compare(a.Task, b.Task))
	})
	room := c.available
	return slices.DeleteFunc(ranked, func(work *model.Assignment) bool {
		without := room.Minus(work.Resources)
		if !without.Holds(task.Resources) {
			return false
		}
		room = without
		return true
	})
}

func (c *candidate) take(task *Task) {
	for _, victim := range c.victims(task) {
		c.free = c.free.Plus(victim.Resources)
		c.idleWork = slices.DeleteFunc(c.idleWork, func(work *model.Assignment) bool { return work == victim })
	}
	charge := Charge(c.host, task.Resources)
	c.free = c.free.Minus(charge)
	if task.IdleHost == "" {
		c.available, c.idleSince, c.busy = c.available.Minus(charge), time.Time{}, true
	}
}

// tightness is the part of the room that a request would take, averaged over CPU and memory.
func tightness(request, room model.Resources) float64 {
	cpu := float64(request.CPUs) / float64(max(room.CPUs, 1))
	memory := float64(request.Memory) / float64(max(room.Memory, 1))
	return (cpu + memory) / 2
}

// usedAfter prefers a host with work, and then the one that became idle last, so that surplus hosts empty.
func (c *candidate) usedAfter(other *candidate) bool {
	if c.idleSince.Equal(other.idleSince) {
		return c.host.ID < other.host.ID
	}
	return c.idleSince.IsZero() || !other.idleSince.IsZero() && c.idleSince.After(other.idleSince)
}
