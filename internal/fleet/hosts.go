package fleet

import (
	"context"
	"fmt"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Host returns the host with this id, or the physical machine with this name.
func (f *Fleet) Host(ctx context.Context, id string) (record.Host, error) {
	h, err := f.store.Host(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		h, err = f.store.HostNamed(ctx, id)
	}
	if err != nil {
		return record.Host{}, orNoSuch(err, "host", id)
	}
	hosts := []record.Host{*h}
	err = f.store.FillLastSeen(ctx, hosts)
	return hosts[0], err
}

// changeHost runs an admin's change on a host that is not terminated, and returns the host afterwards.
func (f *Fleet) changeHost(ctx context.Context, idOrName string, apply func(change, *record.Host) error) (record.Host, error) {
	found, err := f.Host(ctx, idOrName)
	if err != nil {
		return found, err
	}
	err = f.write(ctx, store.Reads{Hosts: []string{found.ID}}, func(c change) error {
		h := c.Hosts.Get(found.ID)
		if h == nil || h.State == model.HostTerminated {
			return Refuse(Conflict, "host %s is already terminated", found.ID)
		}
		return apply(c, h)
	})
	if err != nil {
		return record.Host{}, err
	}
	return f.Host(ctx, found.ID)
}

// ActOnHost carries out an admin's action. Only a forced termination ends running work.
func (f *Fleet) ActOnHost(ctx context.Context, caller Caller, id string, action model.HostAction, force bool) (record.Host, error) {
	return f.changeHost(ctx, id, func(c change, h *record.Host) error {
		if action == model.ActionTerminate {
			return c.terminateByAdmin(h, caller, force)
		}
		if h.State == model.HostDecommissioned {
			return Refuse(Conflict, "host %s is already being retired: %s", h.ID, h.Reason)
		}
		c.accrue(h)
		var done string
		switch action {
		case model.ActionCordon:
			h.Cordoned, done = true, "cordoned"
		case model.ActionUncordon:
			if h.Reclaimed || h.SingleUse && h.Draining && h.TasksRun+len(h.Work) > 0 {
				return Refuse(Conflict, "host %s is single-use or being taken back by its provider, so its drain cannot be undone", h.ID)
			}
			h.Cordoned, h.Draining, done = false, false, "uncordoned"
			h.Failures, h.Quarantined = 0, false
			if h.State == model.HostQuarantined {
				c.putInService(h, caller.User+" ended its quarantine")
			}
		case model.ActionDrain:
			c.drain(h, "asked for by "+caller.User)
			return nil
		case model.ActionKeep:
			h.Kept, done = true, "kept"
		case model.ActionUnkeep:
			h.Kept, done = false, "unkept"
		default:
			return Refuse(NotFound, "there is no host action %q: use cordon, uncordon, drain, keep, unkeep or terminate", action)
		}
		c.Hosts.Save(h.ID, h)
		c.Record("host."+done, h.ID, h.Pool, "asked for by "+caller.User)
		c.supplyChanged(h)
		return nil
	})
}

func (c change) terminateByAdmin(h *record.Host, caller Caller, force bool) error {
	reason := "terminated by " + caller.User
	switch {
	case c.Settings().Paused:
		return Refuse(Conflict, "the fleet is paused, and no host is ended until muster resume: drain it meanwhile")
	case h.State == model.HostDecommissioned:
		c.Prompt(model.JobTerminate, h.Pool)
	case h.Busy() && !force:
		return Refuse(Conflict, "host %s is running a user's task: drain it, or force the termination to requeue its tasks", h.ID)
	case h.Physical:
		c.evict(h, reason)
		c.setHostState(h, model.HostTerminated, reason)
	case h.Busy():
		c.evict(h, reason)
		c.setHostState(h, model.HostDecommissioned, reason)
	default:
		c.retire(h, reason)
	}
	return nil
}

// UpdateHost changes a physical machine's pools or labels. What it is running goes on.
func (f *Fleet) UpdateHost(ctx context.Context, caller Caller, id string, update model.HostUpdate) (record.Host, error) {
	if err := spec.CheckLabels(update.Labels); err != nil {
		return record.Host{}, Refuse(Invalid, "%s", err)
	}
	return f.changeHost(ctx, id, func(c change, h *record.Host) error {
		if !h.Physical {
			return Refuse(Conflict, "host %s was launched by pool %s and has its labels: only a physical machine's can be changed", h.ID, h.Pool)
		}
		if update.Pools != nil {
			if err := c.setPools(h, update.Pools); err != nil {
				return err
			}
		}
		if update.Labels != nil {
			h.Labels = update.Labels
		}
		c.Hosts.Save(h.ID, h)
		c.Record("host.updated", h.ID, h.Pool, fmt.Sprintf("%s set its pools to %s and its labels to {%s}", caller.User, strings.Join(h.Pools, ", "), h.Labels))
		c.supplyChanged(h)
		c.Prompt(model.JobIdleSubmit, h.Pool)
		return nil
	})
}
