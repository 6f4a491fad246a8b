package units

import (
	"cmp"
	"context"
	"time"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

const day = 24 * time.Hour

// prune deletes finished records that have passed their retention period.
func (u *Units) prune(ctx context.Context, request queue.Request) (model.JobResult, error) {
	settings, err := u.fleet.Settings(ctx)
	if err != nil {
		return model.JobResult{}, err
	}
	now, keep := time.Now(), settings.Retention
	before := func(set model.Duration, standard time.Duration) time.Time {
		return now.Add(-cmp.Or(set.Std(), standard))
	}
	pruned, err := u.fleet.Store().Prune(ctx, store.Cutoffs{
		Tasks: before(keep.Tasks, 30*day), Logs: before(keep.Logs, 7*day), Hosts: before(keep.Hosts, 30*day), Events: before(keep.Events, store.EventsKept),
		Costs: before(keep.Costs, 400*day),
	}, request.DryRun)
	return model.JobResult{
		Summary: summary(request, "deleted", "delete", "%d tasks, the output of %d, %d hosts, %d events and %d cost records",
			pruned.Tasks, pruned.Logs, pruned.Hosts, pruned.Events, pruned.Costs),
	}, err
}
