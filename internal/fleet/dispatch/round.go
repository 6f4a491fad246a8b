package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

const (
	// batchSize bounds a round's transaction, which other writes wait behind.
	batchSize = 250
	slowPlan  = 20 * time.Millisecond
)

// round loads, plans and assigns once, for pools that are planned together.
type round struct {
	*Dispatcher
	settings *fleet.Settings
	caches   []*cache
	inline   *inline // nil for a round that has a write of its own

	assigned int
	again    bool // there may be more to place at once
	planning time.Duration
	// outside names the pools that share a machine with these, and so should have been in the round.
	outside       []string
	heldElsewhere bool
}

func (r *round) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	placements, err := r.plan(ctx)
	if err != nil || len(placements) == 0 {
		return err
	}
	outcome, err := r.assignApart(ctx, placements)
	r.takeIn(outcome)
	return err
}

func (r *round) takeIn(outcome outcome) {
	r.assigned, r.again = outcome.assigned, r.again || outcome.refused > 0 || outcome.assigned == batchSize
	for _, c := range r.caches {
		// A refusal shows that the cache was wrong in a way that no commit has told of yet.
		c.stale.all = c.stale.all || outcome.refused > 0
		c.remove(outcome.settled)
	}
}

func (r *round) plan(ctx context.Context) ([]scheduler.Placement, error) {
	in, err := r.load(ctx)
	for err == nil && len(in.Hosts) > 0 && len(r.outside) == 0 && r.knowsEveryHead() {
		began := r.clock.Now()
		plan := scheduler.Dispatch(in)
		if r.planning += r.clock.Since(began); len(plan.Shallow) == 0 {
			return plan.Placements, nil
		}
		for _, c := range r.caches {
			for _, key := range plan.Shallow {
				if c.lanes[key] != nil && err == nil {
					err = r.deepen(ctx, c, key)
				}
			}
		}
		in.Lanes = r.lanes()
	}
	return nil, err
}

func (r *round) load(ctx context.Context) (in scheduler.DispatchInput, err error) {
	in = scheduler.DispatchInput{Now: r.clock.Now(), Limit: batchSize}
	for _, c := range r.caches {
		if err := r.refreshLanes(ctx, c); err != nil {
			return in, err
		}
	}
	if !slices.ContainsFunc(r.caches, func(c *cache) bool { return len(c.lanes) > 0 }) {
		return in, nil
	}
	for _, c := range r.caches {
		if err := r.refreshHosts(ctx, c); err != nil {
			return in, err
		}
	}
	if in.Hosts = r.hosts(); len(in.Hosts) == 0 || !r.knowsEveryHead() {
		return in, nil
	}
	in.Lanes = r.lanes()
	heads, rivals := fleet.LaneHeads(in.Lanes), false
	for i := range heads {
		rivals = rivals || heads[i].User != heads[0].User
		r.heldElsewhere = r.heldElsewhere || heads[i].Group != "" || r.settings.Share(heads[i].User).MaxSlots > 0
	}
	// A lone user with no limit has every turn, whatever they have used.
	switch {
	case r.inline != nil && r.heldElsewhere:
		in.Hosts, r.again = nil, true // groups are read as they were committed, so this is left to a round of its own
	case r.inline != nil && rivals:
		in.Users = r.inline.tx.UsersOf(r.settings, heads)
	case rivals || r.heldElsewhere:
		if in.Users, err = r.fleet.Snapshots.Users(ctx, r.settings, heads); err == nil {
			in.Groups, err = r.fleet.Snapshots.Groups(ctx, heads, nil)
		}
	}
	return in, err
}

// knowsEveryHead is false, and asks for another round, if an open transaction has taken all that was read of a lane.
func (r *round) knowsEveryHead() bool {
	if r.inline == nil {
		return true
	}
	for _, lane := range r.caches[0].lanes {
		if len(lane.Tasks) == 0 {
			r.again = true
			return false
		}
	}
	return true
}

func (r *round) lanes() (all []scheduler.Lane) {
	for _, c := range r.caches {
		all = slices.Grow(all, len(c.lanes))
		for _, lane := range c.lanes {
			all = append(all, *lane)
		}
	}
	return all
}

// hosts returns each host once, in order of id, and notes the pools outside the round that they serve.
func (r *round) hosts() []record.Host {
	byID := r.caches[0].hosts
	if len(r.caches) > 1 {
		byID = map[string]*record.Host{}
		for _, c := range r.caches {
			maps.Copy(byID, c.hosts)
		}
	}
	all := make([]record.Host, 0, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		all = append(all, *byID[id])
		for _, name := range byID[id].Pools {
			inside := slices.ContainsFunc(r.caches, func(c *cache) bool { return c.name == name })
			if !inside && r.settings.Pools[name] != nil && !slices.Contains(r.outside, name) {
				r.outside, r.again = append(r.outside, name), true
			}
		}
	}
	return all
}

// outcome is what came of some placements. settled lists the tasks that are not to be planned again.
type outcome struct {
	assigned, refused int
	settled           []string
}

// assignApart sets aside, until the pool is next read afresh, a task or host that cannot be stored.
func (r *round) assignApart(ctx context.Context, placements []scheduler.Placement) (outcome, error) {
	all, err := r.assign(ctx, r.settings, placements)
	if !store.IsBadRecord(err) {
		return all, err
	}
	for _, p := range placements {
		one, err := r.assign(ctx, r.settings, []scheduler.Placement{p})
		if store.IsBadRecord(err) {
			grip.Warning(ctx, message.WrapError(err, message.Fields{"message": "passing over a task that cannot be assigned", "task": p.Task, "host": p.Host}))
			one, r.again = outcome{settled: []string{p.Task}}, true
		} else if err != nil {
			return all, err
		}
		all = outcome{assigned: all.assigned + one.assigned, refused: all.refused + one.refused, settled: append(all.settled, one.settled...)}
	}
	return all, nil
}

// Assign makes the placements that still hold, and returns how many did.
func (d *Dispatcher) Assign(ctx context.Context, placements []scheduler.Placement) (int, error) {
	settings, err := d.fleet.Settings.Get(ctx)
	if err != nil {
		return 0, err
	}
	done, err := d.assign(ctx, settings, placements)
	return done.assigned, err
}

func (d *Dispatcher) assign(ctx context.Context, settings *fleet.Settings, placements []scheduler.Placement) (outcome, error) {
	return fleet.WriteFor(ctx, d.fleet.Writer, readsOf(placements), func(tx fleet.Tx, done *outcome) error {
		*done = place(tx, settings, placements)
		return nil
	})
}

func readsOf(placements []scheduler.Placement) (reads store.Reads) {
	for _, p := range placements {
		reads.Tasks, reads.Hosts = append(reads.Tasks, p.Task), append(reads.Hosts, p.Host)
	}
	return reads
}

func place(tx fleet.Tx, settings *fleet.Settings, placements []scheduler.Placement) (done outcome) {
	done.assigned = tx.Place(settings, placements)
	done.refused = len(placements) - done.assigned
	for _, p := range placements {
		if t := tx.Tasks.Get(p.Task); t == nil || t.State != model.TaskQueued {
			done.settled = append(done.settled, p.Task)
		}
	}
	return done
}
