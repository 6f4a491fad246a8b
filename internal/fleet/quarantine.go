package fleet

import (
	"fmt"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// judgeHost counts a host's own failures, as opposed to its tasks', and takes it out of service after too many in a
// row. A cloud host is replaced; a physical one waits for an admin.
func (c change) judgeHost(h *record.Host, end ending) {
	switch end.outcome {
	case model.OutcomeExited, model.OutcomeOutOfMemory:
		h.Failures = 0
	case model.OutcomeHostError:
		h.Failures++
		if !c.failing(h) || !h.State.Up() || h.Draining {
			return
		}
		reason := fmt.Sprintf("%d attempts in a row failed through the host's fault (quarantine_after), the last with: %s", h.Failures, end.reason)
		if h.Physical {
			h.Quarantined = true
			c.setHostState(h, model.HostQuarantined, reason)
			c.cancelIdleWork(h, "the host is quarantined")
		} else {
			c.drain(h, reason)
		}
	}
}

func (c change) failing(h *record.Host) bool {
	pool := c.Pools.Get(h.Pool)
	return pool != nil && pool.Settings.QuarantineAfter > 0 && h.Failures >= pool.Settings.QuarantineAfter
}

// putInService is for a physical machine that has made contact. Going away and coming back ends no quarantine.
func (c change) putInService(h *record.Host, reason string) {
	if !h.Busy() {
		h.IdleSince = c.Now
	}
	if h.Quarantined {
		c.setHostState(h, model.HostQuarantined, reason+", and is still quarantined")
	} else {
		c.setHostState(h, model.HostRunning, reason)
	}
}

func (c change) drain(h *record.Host, reason string) {
	c.accrue(h)
	h.Draining, h.Kept = true, false
	c.Hosts.Save(h.ID, h)
	c.Record("host.draining", h.ID, h.Pool, reason)
	c.cancelIdleWork(h, "the host is being drained")
	c.supplyChanged(h)
}
