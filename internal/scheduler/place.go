package scheduler

import (
	"slices"
	"time"

	"github.com/musterfleet/muster/model"
)

// Admits reports whether the host can take the task as both now are. The applier asks again inside its transaction.
func Admits(host *model.Host, task *Task, group Group) bool {
	c := newCandidate(host)
	return host.Open() && host.Serves(task.Pool) && c.suits(task, group) && c.free.Holds(task.Resources)
}

// candidate is a host as the placements so far leave it.
type candidate struct {
	host      *model.Host
	free      model.Resources
	idleSince time.Time // zero while it has work
	entered   []string  // groups
	reserved  bool
}

func newCandidate(host *model.Host) candidate {
	return candidate{host: host, free: host.Free(), idleSince: host.IdleSince}
}

// suits is everything but room.
func (c *candidate) suits(task *Task, group Group) bool {
	if c.reserved || !c.host.Labels.Match(task.Selector) {
		return false
	}
	if task.Group == "" || c.within(task.Group) {
		return true
	}
	tearingDown := slices.ContainsFunc(c.host.Groups, func(g model.HostGroup) bool { return g.ID == task.Group })
	return !tearingDown && (group.MaxHosts == 0 || group.Hosts < group.MaxHosts)
}

func (c *candidate) within(group string) bool {
	return slices.Contains(c.entered, group) ||
		slices.ContainsFunc(c.host.Groups, func(g model.HostGroup) bool { return g.ID == group && g.LeavingAt.IsZero() })
}

// tightness is the part of the free room that a request would take, averaged over CPU and memory.
func (c *candidate) tightness(request model.Resources) float64 {
	cpu := float64(request.CPUs) / float64(max(c.free.CPUs, 1))
	memory := float64(request.Memory) / float64(max(c.free.Memory, 1))
	return (cpu + memory) / 2
}

// usedAfter prefers a host with work, and then the one that became idle last, so that surplus hosts empty.
func (c *candidate) usedAfter(other *candidate) bool {
	if c.idleSince.Equal(other.idleSince) {
		return c.host.ID < other.host.ID
	}
	return c.idleSince.IsZero() || !other.idleSince.IsZero() && c.idleSince.After(other.idleSince)
}

// board is the hosts and groups as the placements so far leave them.
type board struct {
	open    map[string][]*candidate // by pool
	booting map[string][]*candidate
	groups  map[string]Group
}

func newBoard(in DispatchInput) *board {
	b := &board{open: map[string][]*candidate{}, booting: map[string][]*candidate{}, groups: make(map[string]Group, len(in.Groups))}
	for id, group := range in.Groups {
		b.groups[id] = group
	}
	candidates := make([]candidate, len(in.Hosts))
	for i := range in.Hosts {
		host := &in.Hosts[i]
		if !host.State.Up() || host.Cordoned || host.Draining {
			continue
		}
		candidates[i] = newCandidate(host)
		byPool := b.booting
		if host.Open() {
			byPool = b.open
		}
		for _, pool := range host.Pools {
			byPool[pool] = append(byPool[pool], &candidates[i])
		}
	}
	return b
}

// best returns the host that the task fits most tightly, or nil.
func (b *board) best(task *Task, withinGroup bool) *candidate {
	var best *candidate
	var bestScore float64
	group := b.groups[task.Group]
	for _, c := range b.open[task.Pool] {
		if !c.free.Holds(task.Resources) || !c.suits(task, group) || withinGroup && !c.within(task.Group) {
			continue
		}
		if score := c.tightness(task.Resources); best == nil || score > bestScore || score == bestScore && c.usedAfter(best) {
			best, bestScore = c, score
		}
	}
	return best
}

func (b *board) give(c *candidate, task *Task) {
	c.free, c.idleSince = c.free.Minus(task.Resources), time.Time{}
	if task.Group != "" && !c.within(task.Group) {
		c.entered = append(c.entered, task.Group)
		group := b.groups[task.Group]
		group.Hosts++
		b.groups[task.Group] = group
	}
}

// reserve keeps later tasks off the host that is nearest to holding one that fits nowhere yet. Without it, small
// tasks would take each piece of room as it came free. A host that is booting serves as well, and costs nothing.
// It reports whether it kept anything.
func (b *board) reserve(task *Task) bool {
	group := b.groups[task.Group]
	for _, c := range b.booting[task.Pool] {
		if c.free.Holds(task.Resources) && c.suits(task, group) {
			c.free = c.free.Minus(task.Resources)
			return true
		}
	}
	var nearest *candidate
	for _, c := range b.open[task.Pool] {
		if c.free.CPUs <= 0 || !c.host.Capacity.Holds(task.Resources) || !c.suits(task, group) {
			continue
		}
		if nearest == nil || c.nearerThan(nearest, task.Resources) {
			nearest = c
		}
	}
	if nearest != nil {
		nearest.reserved = true
	}
	return nearest != nil
}

func (c *candidate) nearerThan(other *candidate, request model.Resources) bool {
	mine, theirs := c.tightness(request), other.tightness(request)
	return mine < theirs || mine == theirs && c.host.ID < other.host.ID
}
