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
