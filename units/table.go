package units

import (
	"context"
	"time"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

// launchLimit is also how long a launch whose outcome is unknown may still be under way.
const launchLimit = 2 * time.Minute

// unit describes a job. Its scope is its type and pool, so no two such run at once.
type unit struct {
	queue.Kind
	run func(*Units, context.Context, queue.Request) (model.JobResult, error)
	// every is the default interval, and wanted says whether the pool has anything for such a run to do.
	every  time.Duration
	wanted func(*activity) bool
	// rest is the least time between runs that events cause.
	rest time.Duration
	// gather is how long after an event its run is enqueued, so that a burst is answered before it is worked on.
	gather    time.Duration
	cloudOnly bool
	fleetWide bool
	forGitHub bool
}

// off reports whether the job runs only when an admin triggers it.
func (entry unit) off(settings *fleet.Settings) bool {
	return settings.Jobs[entry.Type].Disabled || entry.forGitHub && settings.GitHub == nil
}

func table() []unit {
	return []unit{{
		Kind: queue.Kind{Type: model.JobAllocate, Lane: queue.Control, Limit: time.Minute, Attempts: 2},
		run:  (*Units).allocate, every: 15 * time.Second, rest: 250 * time.Millisecond, cloudOnly: true,
		wanted: func(a *activity) bool {
			return a.queued || a.pool.Billed > 0 || a.pool.Settings.MinHosts > 0 || a.pool.Settings.Spare > 0 || len(a.pool.Settings.MinSchedule) > 0
		},
	}, {
		Kind: queue.Kind{Type: model.JobDrawdown, Lane: queue.Control, Limit: time.Minute, Attempts: 2},
		run:  (*Units).drawdown, every: time.Minute, rest: 250 * time.Millisecond, cloudOnly: true,
		wanted: func(a *activity) bool { return a.pool.Up > 0 },
	}, {
		Kind: queue.Kind{Type: model.JobLaunch, Lane: queue.Provider, Limit: launchLimit, Attempts: 3},
		run:  (*Units).launch, every: 15 * time.Second, rest: 50 * time.Millisecond, cloudOnly: true,
		wanted: func(a *activity) bool { return a.hosts[model.HostIntent] > 0 },
	}, {
		Kind: queue.Kind{Type: model.JobTerminate, Lane: queue.Provider, Limit: 2 * time.Minute, Attempts: 3},
		run:  (*Units).terminate, every: 15 * time.Second, rest: 250 * time.Millisecond, cloudOnly: true,
		wanted: func(a *activity) bool { return a.hosts[model.HostDecommissioned] > 0 },
	}, {
		Kind: queue.Kind{Type: model.JobReconcile, Lane: queue.Provider, Limit: 2 * time.Minute, Attempts: 2},
		run:  (*Units).reconcile, every: 15 * time.Second, rest: 5 * time.Second,
		wanted: func(a *activity) bool {
			// A pool that looks empty may still have a machine that nothing records.
			return len(a.hosts) > 0 || a.pool.Deleting || !a.pool.Settings.Physical() && a.sinceLastRun > 5*time.Minute
		},
	}, {
		// Executable plug-ins can be as slow as providers.
		Kind: queue.Kind{Type: model.JobRemap, Lane: queue.Provider, Limit: 2 * time.Minute, Attempts: 2},
		run:  (*Units).remap, every: time.Minute, rest: 200 * time.Millisecond,
		wanted: func(a *activity) bool { return a.hosts[model.HostRunning] > 0 },
	}, {
		Kind: queue.Kind{Type: model.JobIdleSubmit, Lane: queue.Control, Limit: time.Minute, Attempts: 2},
		run:  (*Units).idleSubmit, every: 15 * time.Second, rest: 500 * time.Millisecond,
		wanted: func(a *activity) bool {
			// A pool without templates may still have the tasks of removed ones.
			return a.pool.Settings.Physical() && len(a.hosts) > 0 && (len(a.pool.Settings.IdleTasks) > 0 || a.sinceLastRun > 5*time.Minute)
		},
	}, {
		Kind: queue.Kind{Type: model.JobPrune, Lane: queue.Control, Limit: 10 * time.Minute, Attempts: 2},
		run:  (*Units).prune, every: time.Hour, fleetWide: true,
	}, {
		Kind: queue.Kind{Type: model.JobGitHubMatch, Lane: queue.Control, Limit: time.Minute, Attempts: 2},
		run:  (*Units).githubMatch, every: 15 * time.Second, rest: 100 * time.Millisecond, gather: 250 * time.Millisecond, fleetWide: true, forGitHub: true,
	}, {
		// It names its own time to try again.
		Kind: queue.Kind{Type: model.JobGitHubRegister, Lane: queue.Provider, Limit: 2 * time.Minute, Attempts: 1},
		run:  connected((*Units).githubRegister), every: time.Minute, rest: 50 * time.Millisecond, fleetWide: true, forGitHub: true,
	}, {
		Kind: queue.Kind{Type: model.JobGitHubSync, Lane: queue.Provider, Limit: 10 * time.Minute, Attempts: 1},
		run:  connected((*Units).githubSync), every: time.Minute, fleetWide: true, forGitHub: true,
	}}
}
