package units

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jonboulle/clockwork"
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

type remapArgs struct {
	queue.Header `bson:",inline"`
}

// remapJob brings the runtime parameters of a pool's tasks up to date, and ends reservations that are overdue.
type remapJob struct {
	clock clockwork.Clock
	hosts interface {
		Live(ctx context.Context, pools ...string) ([]record.Host, error)
	}
	parameters interface {
		RunPlugins(context.Context, *record.Host) map[string]record.PluginRun
		Remap(context.Context, []fleet.HostRuns) (fleet.Applied, error)
		Overdue(context.Context, []record.Host) (overdue []fleet.Overdue, next time.Time, err error)
		Expire(context.Context, []fleet.Overdue) (fleet.Applied, error)
	}
}

func registerRemap(u *Units, deps Deps) {
	register(u, definition[remapArgs]{
		// Executable plug-ins can be as slow as providers.
		Kind:   queue.Kind{Name: model.JobRemap, Queue: queue.Provider, TimeLimit: 2 * time.Minute, Attempts: 2},
		timing: timing{every: time.Minute, minGap: 200 * time.Millisecond, wanted: func(a *activity) bool { return a.hosts[model.HostRunning] > 0 }},
		run:    remapJob{clock: u.clock, hosts: deps.DB.Hosts, parameters: deps.Fleet.Parameters}.run,
	})
}

func (j remapJob) run(ctx context.Context, args remapArgs, dryRun bool) (model.JobResult, error) {
	hosts, err := j.hosts.Live(ctx, args.Pool)
	if err != nil {
		return model.JobResult{}, err
	}
	overdue, next, err := j.parameters.Overdue(ctx, hosts)
	if err != nil {
		return model.JobResult{}, err
	}
	result := model.JobResult{NextRun: next}

	var failure error
	// Hosts without executable plug-ins go first, so that a slow one does not hold them up.
	for _, withPlugins := range []bool{false, true} {
		applied, err := j.remapHosts(ctx, dryRun, slices.DeleteFunc(slices.Clone(hosts), func(h record.Host) bool { return usesPlugins(&h) != withPlugins }), &result)
		result.Decisions, result.Conflicts = append(result.Decisions, applied.Done...), result.Conflicts+applied.Conflicts
		failure = cmp.Or(failure, err)
	}
	result.Summary = summary(dryRun, "changed", "change", "%d tasks on %d hosts", len(result.Decisions), len(hosts))
	if len(overdue) == 0 || dryRun {
		return result, failure
	}
	expired, err := j.parameters.Expire(ctx, overdue)
	result.Decisions = append(result.Decisions, expired.Done...)
	return result, cmp.Or(failure, err)
}

func usesPlugins(h *record.Host) bool {
	return slices.ContainsFunc(h.Work, func(a record.Assignment) bool { return len(a.Runtime.Sections) > 0 })
}

func (j remapJob) remapHosts(ctx context.Context, dryRun bool, hosts []record.Host, result *model.JobResult) (fleet.Applied, error) {
	all := make([]fleet.HostRuns, len(hosts))
	var plugins errgroup.Group
	plugins.SetLimit(hostsAtOnce)
	for i := range hosts {
		plugins.Go(func() error {
			all[i] = fleet.HostRuns{Host: &hosts[i], Runs: j.parameters.RunPlugins(ctx, &hosts[i])}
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
			runAgainBy(result, j.clock.Now().Add(pluginRetry))
		}
		return len(changes) == 0
	})
	if dryRun || len(changed) == 0 {
		return planned, nil
	}
	return j.parameters.Remap(ctx, changed)
}
