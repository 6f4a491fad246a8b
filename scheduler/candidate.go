package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/numa"
)

// Grant is what a task gets of a host.
type Grant struct {
	Charge  model.Resources
	Zones   []model.ZoneShare // none for a pinned task when the host is to choose
	Preempt []string          // the idle tasks that must give way
}

// Admit reports whether the host can take the task as both now are. The applier asks this again inside its
// transaction, so the cores that a task gets are chosen there.
func Admit(host *record.Host, task *Task, group Group) (Grant, bool) {
	if !admits(host, task, group) {
		return Grant{}, false
	}
	c := newCandidate(host)
	return c.take(task), true
}

func admits(host *record.Host, task *Task, group Group) bool {
	c := newCandidate(host)
	_, fits := c.fits(task, group)
	return fits && inService(host) && (host.Serves(task.Pool) || host.Serves(task.Overflow))
}

// inService counts a machine that is booting idle work, which might otherwise keep a user waiting for boot_timeout.
func inService(host *record.Host) bool {
	return host.State == model.HostRunning || host.MAC != "" && host.State == model.HostBooting && len(host.Work) > 0
}

// chargeOf returns what a task takes of a host. A machine that boots for each task gives it everything, and an
// exclusive task has all of its zones.
func chargeOf(host *record.Host, pin model.Pin, request model.Resources, zones []model.ZoneShare) model.Resources {
	switch {
	case host.MAC != "":
		return host.Capacity
	case pin == model.PinExclusive && len(zones) > 0:
		return within(numa.Total(zones), host.Capacity)
	}
	return request
}

// within holds resources to a limit, since an agent may offer less than its zones have.
func within(r, limit model.Resources) model.Resources {
	held := model.Resources{CPUs: min(r.CPUs, limit.CPUs), Memory: min(r.Memory, limit.Memory), Devices: maps.Clone(r.Devices)}
	for kind, n := range held.Devices {
		held.Devices[kind] = min(n, limit.Devices[kind])
	}
	return held
}

// candidate is a host as the placements so far leave it.
type candidate struct {
	host      *record.Host
	free      model.Resources
	available model.Resources // free, and what its idle work holds
	idleWork  []*record.Assignment
	idleSince time.Time // zero while it has a user's task
	busy      bool
	entered   []string // groups
	reserved  bool

	pinned    bool // some of its work is
	added     []record.Assignment
	preempted []*record.Assignment
	verdict   zoneVerdict
	scratch   *numa.Ledger
}

func newCandidate(host *record.Host) candidate {
	c := candidate{host: host, free: host.Free(), idleSince: host.IdleSince, busy: host.Busy()}
	c.available = c.free
	for i := range host.Work {
		c.pinned = c.pinned || host.Work[i].Pin.Pinned()
		if work := &host.Work[i]; work.Idle && !work.Yielding() {
			c.idleWork, c.available = append(c.idleWork, work), c.available.Plus(work.Resources)
		}
	}
	return c
}

// fits reports whether the task can have room here, and scores that room. A user's task may have that of idle work.
func (c *candidate) fits(task *Task, group Group) (score float64, ok bool) {
	room := &c.available
	if task.ForHost != "" {
		room = &c.free
	}
	if !room.Holds(task.Resources) || !c.suits(task, group) {
		return 0, false
	}
	if score, ok = c.zonesFit(task); !task.Pin.Pinned() {
		score = numa.Score(task.Placement, task.Resources, *room)
	}
	return score, ok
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
	if task.ForHost != "" {
		return task.ForHost == c.host.ID && !c.busy
	}
	if task.Group == "" || c.within(task.Group) {
		return true
	}
	tearingDown := slices.ContainsFunc(c.host.Groups, func(g model.HostGroup) bool { return g.ID == task.Group })
	return !tearingDown && (group.MaxHosts == 0 || group.Hosts < group.MaxHosts)
}

// bootsAlike keeps groups off network-booted machines, which keep nothing from one task to the next.
func bootsAlike(host *record.Host, task *Task) bool {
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
func (c *candidate) victims(task *Task) []*record.Assignment {
	if len(c.idleWork) == 0 || c.free.Holds(task.Resources) && c.zonesFitWithout(task, nil) {
		return nil
	}
	ranked := slices.SortedFunc(slices.Values(c.idleWork), func(a, b *record.Assignment) int {
		return cmp.Or(compareBulk(b.Resources, a.Resources), a.AssignedAt.Compare(b.AssignedAt), cmp.Compare(a.Task, b.Task))
	})
	room, victims := c.available, ranked
	for _, work := range ranked {
		others := slices.DeleteFunc(slices.Clone(victims), func(victim *record.Assignment) bool { return victim == work })
		if without := room.Minus(work.Resources); without.Holds(task.Resources) && c.zonesFitWithout(task, others) {
			room, victims = without, others
		}
	}
	return victims
}

func (c *candidate) take(task *Task) (grant Grant) {
	for _, victim := range c.victims(task) {
		c.free, c.preempted, grant.Preempt = c.free.Plus(victim.Resources), append(c.preempted, victim), append(grant.Preempt, victim.Task)
		c.idleWork = slices.DeleteFunc(c.idleWork, func(work *record.Assignment) bool { return work == victim })
	}
	grant.Zones = c.pin(task)
	grant.Charge = chargeOf(c.host, task.Pin, task.Resources, grant.Zones)
	c.free, c.reserved = c.free.Minus(grant.Charge), c.host.SingleUse
	if task.ForHost == "" {
		c.available, c.idleSince, c.busy = c.available.Minus(grant.Charge), time.Time{}, true
	}
	if c.host.Report != nil {
		c.added = append(c.added, record.Assignment{Pin: task.Pin, Resources: grant.Charge, Zones: grant.Zones})
		c.pinned, c.verdict = c.pinned || task.Pin.Pinned(), zoneVerdict{}
	}
	return grant
}

// usedAfter prefers a host with work, and then the one that became idle last, so that surplus hosts empty.
func (c *candidate) usedAfter(other *candidate) bool {
	if c.idleSince.Equal(other.idleSince) {
		return c.host.ID < other.host.ID
	}
	return c.idleSince.IsZero() || !other.idleSince.IsZero() && c.idleSince.After(other.idleSince)
}
