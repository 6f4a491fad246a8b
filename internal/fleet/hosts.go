package fleet

import (
	"context"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// Hosts takes admins' requests about hosts.
type Hosts struct{ *shared }

// changeHost runs an admin's change on a host that is not terminated, and returns the host afterwards.
func (f *Hosts) changeHost(ctx context.Context, idOrName string, apply func(Tx, *record.Host) error) (model.Host, error) {
	found, err := f.db.Hosts.Find(ctx, idOrName)
	if err != nil {
		return model.Host{}, OrNoSuch(err, "host", idOrName)
	}
	err = f.Write(ctx, store.Reads{Hosts: []string{found.ID}}, func(tx Tx) error {
		h := tx.Hosts.Get(found.ID)
		if h == nil || !h.Live() {
			return Refuse(Conflict, "host %s is already terminated", found.ID)
		}
		return apply(tx, h)
	})
	if err == nil {
		found, err = f.db.Hosts.Find(ctx, found.ID)
	}
	if err != nil {
		return model.Host{}, err
	}
	return found.API(), nil
}

// Act carries out an admin's action. Only a forced termination ends running work.
func (f *Hosts) Act(ctx context.Context, by, id string, action model.HostAction, force bool) (model.Host, error) {
	return f.changeHost(ctx, id, func(tx Tx, h *record.Host) error {
		if action == model.ActionTerminate {
			return tx.terminateByAdmin(h, by, force)
		}
		if h.State == model.HostDecommissioned {
			return Refuse(Conflict, "host %s is already being retired: %s", h.ID, h.Reason)
		}
		tx.bookHostTime(h)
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
				tx.putInService(h, by+" ended its quarantine")
			}
		case model.ActionDrain:
			tx.drain(h, "asked for by "+by)
			return nil
		case model.ActionKeep:
			h.Kept, done = true, "kept"
		case model.ActionUnkeep:
			h.Kept, done = false, "unkept"
		default:
			return Refuse(NotFound, "there is no host action %q: use cordon, uncordon, drain, keep, unkeep or terminate", action)
		}
		tx.Hosts.Save(h.ID, h)
		tx.Record("host."+done, h.ID, h.Pool, "asked for by "+by)
		tx.supplyChanged(h)
		return nil
	})
}

func (tx Tx) terminateByAdmin(h *record.Host, by string, force bool) error {
	reason := "terminated by " + by
	switch {
	case tx.Settings().Paused:
		return Refuse(Conflict, "the fleet is paused, and no host is ended until muster resume: drain it meanwhile")
	case h.State == model.HostDecommissioned:
		tx.TriggerJob(model.JobTerminate, h.Pool)
	case h.Busy() && !force:
		return Refuse(Conflict, "host %s is running a user's task: drain it, or force the termination to requeue its tasks", h.ID)
	case h.Busy() || !h.Kind().Disposable:
		tx.evict(h, reason)
		tx.SetHostState(h, h.Kind().WhenEnded, reason)
	default:
		tx.retire(h, reason)
	}
	return nil
}

// Update changes a physical machine's pools or labels. What it is running goes on.
func (f *Hosts) Update(ctx context.Context, by, id string, update model.HostUpdate) (model.Host, error) {
	if err := spec.CheckLabels(update.Labels); err != nil {
		return model.Host{}, Refuse(Invalid, "%s", err)
	}
	return f.changeHost(ctx, id, func(tx Tx, h *record.Host) error {
		if !h.Kind().SelfDescribed {
			return Refuse(Conflict, "host %s was launched by pool %s and has its labels: only a physical machine's can be changed", h.ID, h.Pool)
		}
		if update.Pools != nil {
			if err := tx.SetPools(h, update.Pools); err != nil {
				return err
			}
		}
		if update.Labels != nil {
			h.Labels = update.Labels
		}
		tx.Hosts.Save(h.ID, h)
		tx.Record("host.updated", h.ID, h.Pool, fmt.Sprintf("%s set its pools to %s and its labels to {%s}", by, strings.Join(h.Pools, ", "), h.Labels))
		tx.supplyChanged(h)
		tx.TriggerJob(model.JobIdleSubmit, h.Pool)
		return nil
	})
}
