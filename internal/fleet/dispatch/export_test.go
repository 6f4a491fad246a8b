package dispatch

import (
	"context"

	"github.com/musterfleet/muster/scheduler"
)

// Plan lets the benchmark plan a round, from the database alone, without applying it.
func Plan(ctx context.Context, d *Dispatcher) ([]scheduler.Placement, error) {
	r, err := d.wholeFleet(ctx)
	if err != nil {
		return nil, err
	}
	return r.plan(ctx)
}

// AwaitsInlineRound reports whether the pool has no round to make, and its next would be inline.
func AwaitsInlineRound(ctx context.Context, d *Dispatcher, name string) bool {
	settings, err := d.fleet.Settings.Get(ctx)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	p := d.pools[name]
	if err != nil || p == nil {
		return false
	}
	ready := d.canRunInline(p, settings)
	if !ready && !p.running {
		d.setDue(p) // a round of its own reads it into memory
	}
	return ready && p.dueSince.IsZero() && !d.opening && !d.allDue
}
