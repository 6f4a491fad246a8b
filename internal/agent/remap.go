package agent

import (
	"context"
	"slices"

	"github.com/mongodb/grip"

	"github.com/musterfleet/muster/internal/agent/confine"
	"github.com/musterfleet/muster/internal/agent/disk"
	"github.com/musterfleet/muster/internal/agent/supervisor"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// cores is the ledger's view of the CPUs.
type cores struct {
	offered model.Topology
	shared  []int // those that no held attempt owns
	stale   bool  // pins, parameters or the topology have changed since limits were last worked out
	crowded bool  // there are no shared CPUs, and unpinned attempts have yet to end
}

func (l *ledger) offer(ctx context.Context, offered model.Topology) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cores.offered, l.cores.stale = offered, true
	l.advance(ctx)
}

// remap takes an attempt's new parameters. The limits among them follow in relimit.
func (l *ledger) remap(ctx context.Context, order protocol.Remap) bool {
	a := l.attempts[l.runFolder(attemptName(order.Ref))]
	if a == nil || order.Version <= a.Version {
		return false
	}
	if a.Version, a.Params = order.Version, order.Params; a.ended() {
		return true
	}
	a.params, l.cores.stale = readParams(ctx, a), true
	// The record goes last: the next agent holds the attempt with the version that it finds there.
	var err error
	if a.launched {
		var user account
		if user, err = lookUpAccount(l.workplace.runAs); err == nil {
			err = a.publishParams(user.ids)
		}
	}
	if err == nil {
		err = disk.Write(a.folder.Path(attemptFile), a.attemptRecord)
	}
	if err != nil {
		grip.Warningf(ctx, "the new parameters of task %s could not be stored: %v", a.Task, err)
	}
	return true
}

// relimit brings the limits of running attempts up to date. Whatever their parameters say, unpinned ones leave the
// CPUs that have an owner.
func (l *ledger) relimit(ctx context.Context) {
	if !l.cores.stale {
		return
	}
	l.cores.shared, l.cores.stale, l.cores.crowded = without(cpuIDs(&l.cores.offered), l.ownedCPUs()), false, false
	changes := map[supervisor.Folder]confine.Limits{}
	for _, a := range l.attempts {
		if !a.launched || a.ended() {
			continue
		}
		limits := l.cores.limitsOf(a)
		l.cores.crowded = l.cores.crowded || limits.CPUs == ""
		if limits != a.limits && l.enforcement.affinity {
			changes[a.folder] = l.enforcement.narrow(limits)
		}
		a.limits = limits
	}
	for _, g := range l.groups {
		if g.tearingDown && l.enforcement.affinity {
			changes[g.teardown] = l.cores.forTeardown()
		}
	}
	if err := supervisor.Relimit(changes); err != nil {
		grip.Warningf(ctx, "a task may not be within its new limits: %v", err)
	}
}

func (l *ledger) ownedCPUs() (owned []int) {
	for _, a := range l.attempts {
		if !a.ended() {
			owned = append(owned, protocol.PinnedCPUs(a.Zones)...)
		}
	}
	slices.Sort(owned)
	return owned
}

func (a *attempt) pinned() bool { return len(a.Zones) > 0 }

// hasRoom reports whether an attempt can start without an unpinned one being on a CPU that has an owner.
func (c *cores) hasRoom(a *attempt) bool {
	if a.pinned() {
		return !c.crowded
	}
	return len(c.shared) > 0
}

// limitsOf gives an unpinned attempt no CPUs when none is shared.
func (c *cores) limitsOf(a *attempt) confine.Limits {
	limits := confine.Limits{Quota: a.params.quota, Memory: a.params.memory}
	cpus := protocol.PinnedCPUs(a.Zones)
	if !a.pinned() {
		if cpus = within(a.params.cpus, c.shared); len(cpus) == 0 {
			cpus = c.shared
		}
	}
	limits.CPUs = protocol.FormatCPUList(cpus)
	if a.Pin == model.PinZone || a.Pin == model.PinExclusive {
		limits.Zones = protocol.FormatCPUList(c.withMemory(a.Zones))
	}
	return limits
}

func (c *cores) forTeardown() confine.Limits {
	return confine.Limits{CPUs: protocol.FormatCPUList(c.shared)}
}

func (c *cores) withMemory(shares []model.ZoneShare) (zones []int) {
	for _, z := range c.offered.Zones {
		if z.Memory > 0 && slices.ContainsFunc(shares, func(share model.ZoneShare) bool { return share.Zone == z.ID }) {
			zones = append(zones, z.ID)
		}
	}
	return zones
}
