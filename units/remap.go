package units

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/units/queue"
)

const (
	hostsAtOnce = 16
	pluginRetry = 5 * time.Second
)

// remap brings the runtime parameters of a pool's tasks up to date, and ends reservations that are overdue.
func (u *Units) remap(ctx context.Context, request queue.Request) (model.JobResult, error) {
	hosts, err := u.fleet.Store().LiveHosts(ctx, request.Pool)
	if err != nil {
		return model.JobResult{}, err
	}
	overdue, next, err := u.fleet.Overdue(ctx, hosts)
	if err != nil {
		return model.JobResult{}, err
	}
	result := model.JobResult{NextRun: next}

	// Hosts without executable plug-ins go first, so that a slow one does not hold them up.
	for _, withPlugins := range []bool{false, true} {
		applied, err := u.remapHosts(ctx, request, slices.DeleteFunc(slices.Clone(hosts), func(h record.Host) bool { return usesPlugins(&h) != withPlugins }), &result)
		if result.Decisions, result.Conflicts = append(result.Decisions, applied.Done...), result.Conflicts+applied.Conflicts; err != nil {
			return result, err
		}
	}
	result.Summary = summary(request, "changed", "change", "%d tasks on %d hosts", len(result.Decisions), len(hosts))
	if len(overdue) == 0 || request.DryRun {
		return result, nil
	}
	expired, err := u.fleet.Expire(ctx, overdue)
	result.Decisions = append(result.Decisions, expired.Done...)
	return result, err
}

func usesPlugins(h *record.Host) bool {
	return slices.ContainsFunc(h.Work, func(a record.Assignment) bool { return len(a.Runtime.Sections) > 0 })
}

func (u *Units) remapHosts(ctx context.Context, request queue.Request, hosts []record.Host, result *model.JobResult) (fleet.Applied, error) {
	all := make([]fleet.HostRuns, len(hosts))
	var plugins errgroup.Group
	plugins.SetLimit(hostsAtOnce)
	for i := range hosts {
		plugins.Go(func() error {
			all[i] = fleet.HostRuns{Host: &hosts[i], Runs: u.fleet.RunPlugins(ctx, &hosts[i])}
			return nil
		})
	}
	_ = plugins.Wait()

	var planned fleet.Applied
	changed := slices.DeleteFunc(all, func(h fleet.HostRuns) bool {
		changes := scheduler.Remap(h.Host, h.Runs)
		for _, change := range changes {
			planned.Done = append(planned.Done, model.Decision{Action: "remap", Subject: h.Host.Work[change.Index].Task, Reason: change.Reason})
		}
		if slices.ContainsFunc(h.Host.Work, func(a record.Assignment) bool { return a.Runtime.Error != "" }) {
			runAgainBy(result, time.Now().Add(pluginRetry))
		}
		return len(changes) == 0
	})
	if request.DryRun || len(changed) == 0 {
		return planned, nil
	}
	return u.fleet.Remap(ctx, changed)
}
