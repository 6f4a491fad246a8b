package scheduler

import (
	"slices"
	"time"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler/numa"
)

// startAllowance is what an attempt has, beyond its pool's heartbeat_timeout and kill_grace, to be named in a report
// or given its parameters.
const startAllowance = time.Minute

// Consumer is a pinned attempt as a host's report names it.
type Consumer struct {
	Task    string
	Attempt int
	Zones   []model.ZoneShare
}

// Confirm returns the host's work, updated by a report that names these consumers. It marks their reservations as
// confirmed, and stores the zones that the host chose if they are still free. It ignores a consumer whose attempt has
// ended, so a late report reserves nothing.
func Confirm(host *record.Host, consumers []Consumer) []record.Assignment {
	work := slices.Clone(host.Work)
	for _, consumer := range consumers {
		i := slices.IndexFunc(work, func(a record.Assignment) bool { return a.Task == consumer.Task && a.Attempt == consumer.Attempt })
		if i < 0 || !work[i].Assumed || host.Report == nil {
			continue
		}
		a := &work[i]
		if len(a.Zones) == 0 {
			settled := numa.New(&host.Report.Topology, Settled(work), nil)
			if !settled.Allows(&numa.Request{Pin: a.Pin, Resources: a.Resources}, consumer.Zones) {
				continue
			}
			a.Zones, a.Resources = consumer.Zones, chargeOf(host, a.Pin, a.Resources, consumer.Zones)
		}
		a.Assumed = false
	}
	return work
}

// Settled returns the work whose cores are taken: all but the work that is stopping, or is pinned and has no zones
// yet.
func Settled(work []record.Assignment) []record.Assignment {
	return slices.DeleteFunc(slices.Clone(work), func(a record.Assignment) bool { return a.Yielding() || a.Pin.Pinned() && len(a.Zones) == 0 })
}

// StartDeadline returns when an attempt loses its room if it is still waiting for its host to confirm its zones, or
// for its parameters. It is zero for any other attempt. Time while the service was down does not count.
func StartDeadline(a *record.Assignment, pool *model.Pool, serviceUpSince time.Time) time.Time {
	if a.Unrecorded || !a.Assumed && a.Runtime.Version > 0 {
		return time.Time{}
	}
	return lastOf(a.AssignedAt, serviceUpSince).Add(pool.HeartbeatTimeout.Std() + pool.KillGrace.Std() + startAllowance)
}
