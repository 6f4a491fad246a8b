package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

// ReconcileInput loads the records' side of what reconcile decides from.
func (f *Fleet) ReconcileInput(ctx context.Context, pool *model.Pool) (scheduler.ReconcileInput, error) {
	in := scheduler.ReconcileInput{Pool: *pool}
	settings, err := f.Settings(ctx)
	if err != nil {
		return in, err
	}
	// Servers come before heartbeats: all that a server had heard by then is stored.
	servers, err := f.store.Servers(ctx)
	if err != nil {
		return in, err
	}
	in.ServiceUpSince, in.ServiceSeen = serviceSpan(servers)
	if in.Hosts, err = f.store.LiveHosts(ctx, pool.Name); err != nil {
		return in, err
	}
	in.Now, in.Paused = time.Now(), settings.Paused
	return in, f.store.FillLastSeen(ctx, in.Hosts)
}

// Reconcile applies a plan to the hosts that have not changed since it was made.
func (f *Fleet) Reconcile(ctx context.Context, pool *model.Pool, plan scheduler.ReconcilePlan) (Applied, error) {
	reads := verdictReads(plan.Lost, plan.FailedBoot, plan.Reap, plan.Missing, plan.Found)
	for _, machine := range plan.Unrecorded {
		reads.Hosts = append(reads.Hosts, machine.Host)
	}
	if len(reads.Hosts) == 0 {
		return Applied{}, nil
	}
	return writeFor(ctx, f, reads, func(c change, applied *Applied) error {
		each := func(action string, verdicts []scheduler.Verdict, apply func(*record.Host, string)) {
			for _, v := range verdicts {
				if h := c.unchanged(v, applied); h != nil {
					apply(h, v.Reason)
					applied.did(action, h.ID, v.Reason)
				}
			}
		}
		if !c.Settings().Paused {
			each("lost", plan.Lost, c.lose)
			each("failed_boot", plan.FailedBoot, c.giveUpBoot)
			each("reap", plan.Reap, c.retire)
		}
		each("missing", plan.Missing, func(h *record.Host, reason string) { c.setMissing(h, c.Now, "host.missing", reason) })
		each("found", plan.Found, func(h *record.Host, reason string) { c.setMissing(h, time.Time{}, "host.found", reason) })
		for _, machine := range plan.Unrecorded {
			if h := c.recordOrphan(pool, machine); h != nil {
				applied.did("orphan", h.ID, h.Reason)
			}
		}
		return nil
	})
}

func (c change) giveUpBoot(h *record.Host, reason string) {
	if h.MAC != "" {
		c.failBoot(h, reason)
	} else {
		c.bootFailed(h)
		c.retire(h, reason)
	}
}

// lose gives up on a silent host. A physical one may come back.
func (c change) lose(h *record.Host, reason string) {
	c.evict(h, reason)
	if h.Physical {
		c.setHostState(h, model.HostUnreachable, reason)
	} else {
		c.setHostState(h, model.HostDecommissioned, reason)
	}
}

func (c change) setMissing(h *record.Host, since time.Time, eventType, reason string) {
	h.MissingSince = since
	c.Hosts.Save(h.ID, h)
	c.Record(eventType, h.ID, h.Pool, reason)
}

// recordOrphan gives a listed machine a record: under the id that it was launched with if that is free, so that
// its agent can claim it. Both that id and the other are the same in every process, so it cannot get two.
func (c change) recordOrphan(pool *model.Pool, machine scheduler.Machine) *record.Host {
	id := machine.Host
	if !strings.HasPrefix(id, string(ids.Host)) || spec.CheckName("host", id) != nil {
		id = string(ids.Host) + "0" + digest(machine.ID)[:15]
	}
	for taken := c.Hosts.Get(id); taken != nil; taken = c.Hosts.Get(id) {
		ours := taken.MachineID == machine.ID || taken.MachineID == "" && taken.State != model.HostTerminated
		// A listing may still show a machine that has just been ended.
		if ours && (taken.State != model.HostTerminated || c.Now.Sub(taken.TerminatedAt) < pool.OrphanGrace.Std()) {
			return nil
		}
		id = id[:min(len(id), 12)] + digest(id + machine.ID)[:6]
	}
	if c.Pools.Get(pool.Name) == nil {
		return nil
	}
	size := model.Size{Name: machine.Size, Resources: pool.Slot}
	if i := slices.IndexFunc(pool.Sizes, func(s model.Size) bool { return s.Name == machine.Size }); i >= 0 {
		size = pool.Sizes[i]
	}
	h := newCloudHost(c, id, pool, size)
	h.MachineID, h.LaunchedAt = machine.ID, c.Now
	c.setHostState(h, model.HostOrphan, clip(fmt.Sprintf("the provider lists machine %s, which has no record", machine.ID)))
	return h
}
