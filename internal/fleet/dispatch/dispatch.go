// Package dispatch gives queued tasks to hosts. It does not wait on the job queue: each server runs it whenever a
// task or room appears.
package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/scheduler"
)

// Dispatcher is one process's dispatch loop.
type Dispatcher struct {
	fleet *fleet.Fleet
	db    *store.Store
	clock clockwork.Clock
	due   chan struct{} // holds a token while a round is owed
}

// New returns a dispatcher, which assigns nothing before Run or Round.
func New(f *fleet.Fleet, db *store.Store) *Dispatcher {
	d := &Dispatcher{fleet: f, db: db, clock: db.Clock(), due: make(chan struct{}, 1)}
	db.Feeds.Changes.Subscribe(func(change store.Change) {
		if change.Dispatch {
			d.wake()
		}
	})
	return d
}

func (d *Dispatcher) wake() {
	select {
	case d.due <- struct{}{}:
	default:
	}
}

const (
	batchSize = 500
	// Notices wake dispatch. This covers one that was lost.
	interval     = 5 * time.Second
	roundTimeout = 30 * time.Second
)

// Run gives tasks to hosts until the context ends.
func (d *Dispatcher) Run(ctx context.Context) {
	for {
		round, cancel := context.WithTimeout(ctx, roundTimeout)
		_, err := d.Round(round)
		cancel()
		grip.WarningWhen(ctx, err != nil && ctx.Err() == nil, message.WrapError(err, message.Fields{"message": "dispatch failed, and will be tried again"}))
		select {
		case <-ctx.Done():
			return
		case <-d.due:
		case <-d.clock.After(interval):
		}
	}
}

// Round runs one round, and returns how many tasks it assigned.
func (d *Dispatcher) Round(ctx context.Context) (int, error) {
	placements, err := d.plan(ctx)
	if err != nil {
		return 0, err
	}
	assigned, err := d.Assign(ctx, placements)
	if err == nil && (assigned < len(placements) || assigned == batchSize) {
		d.wake()
	}
	return assigned, err
}

func (d *Dispatcher) plan(ctx context.Context) ([]scheduler.Placement, error) {
	settings, err := d.fleet.Settings.Get(ctx)
	if err != nil || d.clock.Now().Before(settings.SettlesAt) {
		return nil, err
	}
	in, err := d.load(ctx, settings)
	for err == nil && len(in.Hosts) > 0 {
		plan := scheduler.Dispatch(in)
		if len(plan.Shallow) == 0 {
			return plan.Placements, nil
		}
		err = d.deepen(ctx, settings, &in, plan.Shallow)
	}
	return nil, err
}

func (d *Dispatcher) load(ctx context.Context, settings *fleet.Settings) (scheduler.DispatchInput, error) {
	in := scheduler.DispatchInput{Now: d.clock.Now(), Limit: batchSize}
	var err error
	if in.Lanes, err = d.fleet.Snapshots.Lanes(ctx, settings); err != nil || len(in.Lanes) == 0 {
		return in, err
	}
	heads, pools := fleet.LaneHeads(in.Lanes), map[string]bool{}
	for i := range heads {
		pools[heads[i].Pool], pools[heads[i].Overflow] = true, true
	}
	if in.Hosts, err = d.db.Hosts.WithRoom(ctx, slices.Collect(maps.Keys(pools))); err != nil || len(in.Hosts) == 0 {
		return in, err
	}
	if in.Groups, err = d.fleet.Snapshots.Groups(ctx, heads, nil); err != nil {
		return in, err
	}
	in.Users, err = d.fleet.Snapshots.Users(ctx, settings, heads)
	return in, err
}

// deepen reads further into the lanes that the plan ran out of.
func (d *Dispatcher) deepen(ctx context.Context, settings *fleet.Settings, in *scheduler.DispatchInput, shallow []string) error {
	for i := range in.Lanes {
		lane := &in.Lanes[i]
		if !slices.Contains(shallow, lane.Key) {
			continue
		}
		depth := min(8*len(lane.Tasks), batchSize+1)
		front, err := d.db.Queue.LaneFront(ctx, lane.Key, depth)
		if err != nil {
			return err
		}
		lane.Tasks, lane.More = settings.Waiting(front), len(front) == depth
	}
	in.Lanes = slices.DeleteFunc(in.Lanes, func(lane scheduler.Lane) bool { return len(lane.Tasks) == 0 })
	return nil
}

// Assign makes the placements that still hold, and returns how many did.
func (d *Dispatcher) Assign(ctx context.Context, placements []scheduler.Placement) (int, error) {
	if len(placements) == 0 {
		return 0, nil
	}
	settings, err := d.fleet.Settings.Get(ctx)
	if err != nil {
		return 0, err
	}
	var reads store.Reads
	for _, p := range placements {
		reads.Tasks, reads.Hosts = append(reads.Tasks, p.Task), append(reads.Hosts, p.Host)
	}
	return fleet.WriteFor(ctx, d.fleet.Writer, reads, func(tx fleet.Tx, assigned *int) error {
		*assigned = tx.Place(settings, placements)
		return nil
	})
}
